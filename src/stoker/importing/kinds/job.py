"""Kubernetes' Job and CronJob."""

import re

from stoker.importing.entry import Entry, Value
from stoker.importing.fields import Field
from stoker.importing.pods import containers_in, new_entry, take_labels
from stoker.importing.surroundings import Surroundings
from stoker.importing.tasks import drop_torchs_defaults, read_policy, read_task, told_to_torch
from stoker.importing.variables import names_in
from stoker.manifests.conventions import PREEMPTIBLE
from stoker.spec.runs.distributed import MOST_RANKS

_USUAL_RETRIES = 6
_ONLY_WORKERS = re.compile(r'"cluster":\s*\{\s*"worker":\s*\[[^]]*\]\s*\}')


def read_job(document: Field, around: Surroundings) -> Entry:
    return _read(document, document, around)


def read_cron_job(document: Field, around: Surroundings) -> Entry:
    spec = document["spec"]
    entry = _read(document, spec["jobTemplate"], around)
    take_labels(spec["jobTemplate"]["metadata"]["labels"])
    spec["jobTemplate"]["metadata"]["name"].take()
    schedule, zone = _as_debians(spec["schedule"].text()), spec["timeZone"].text()
    cron = " ".join([schedule, *[zone] * (zone not in ("", "UTC", "Etc/UTC"))])
    if spec["suspend"].flag() or (spec["suspend"] and spec["suspend"].path not in spec.ledger.taken):
        spec["schedule"].lose(f'It is suspended, so it has no `cron`. To have it run, add cron: "{cron}"')
    else:
        entry.keys["cron"] = Value(cron, spec["schedule"])
    if not spec["concurrencyPolicy"].take_if("Forbid") and "cron" in entry.keys:
        spec["concurrencyPolicy"].lose("Stoker skips a time while the last run is still going, as Forbid does.")
    return entry


def _as_debians(schedule: str) -> str:
    """If both fields of days say something, either may fit. Debian's cron wants both as soon as one starts with *."""
    fields = schedule.replace("?", "*").split()
    if len(fields) >= 5 and not {"*", "*/1"} & {fields[-3], fields[-1]}:
        fields[-3], fields[-1] = fields[-3].replace("*/", "1-31/"), fields[-1].replace("*/", "0-6/")
    return " ".join(fields)


def _read(document: Field, job: Field, around: Surroundings) -> Entry:
    entry, spec = new_entry("jobs", document), job["spec"]
    framework = _framework(spec)
    told = {"torch": told_to_torch(), "tensorflow": {"TF_CONFIG"}}.get(framework, set())
    read_task(spec["template"], entry, around, told)
    ranks = _read_ranks(spec, framework, around, entry) if framework else 1
    failures = _USUAL_RETRIES if (limit := spec["backoffLimit"].number()) is None else limit
    read_policy(spec, [document["metadata"]["labels"], job["metadata"]["labels"]], failures // ranks, entry)
    spec["selector"].take()
    spec["podReplacementPolicy"].take_if("Failed", "TerminatingOrFailed")
    if spec["podFailurePolicy"].take_if(PREEMPTIBLE):
        entry.keys["preemptible"] = Value(True, spec["podFailurePolicy"])
    return entry


def _framework(spec: Field) -> str:
    """An Indexed Job's pods are ranks if they all run at once, and are told of each other."""
    count = spec.part["completions"].count(0)
    if (
        spec.part["completionMode"].text != "Indexed"
        or not 0 < count == spec.part["parallelism"].count(1) <= MOST_RANKS
    ):
        return ""
    container = containers_in(spec["template"]["spec"])[0]
    if {"MASTER_ADDR", "RANK"} <= names_in(container):
        return "torch"
    configs = (each["value"].text for each in container.part["env"].items() if each["name"].text == "TF_CONFIG")
    return "tensorflow" if any(map(_ONLY_WORKERS.search, configs)) else ""


def _read_ranks(spec: Field, framework: str, around: Surroundings, entry: Entry) -> int:
    ranks = spec["completions"].number() or 1
    spec["parallelism"].take()
    spec["completionMode"].take()
    if framework == "torch":
        drop_torchs_defaults(entry.keys, ranks)
    keys = ranks if framework == "torch" else {"framework": framework, "ranks": ranks}
    entry.keys["distributed"] = Value(keys, spec["completions"])
    service = around.named("Service", spec["template"]["spec"]["subdomain"].text(), entry.source)
    if service is not None and service.part["spec"]["clusterIP"].text == "None":
        service.take()  # Stoker makes one by which the ranks find each other
    return ranks
