"""`stoker check stoker.yaml`: what `apply` would say, with no server and nothing started."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from stoker.checks.report import Row
from stoker.core.cluster.nodes import Cluster
from stoker.core.compat.model import Target
from stoker.core.findings import Finding, Severity
from stoker.manifests.part import Part

_KEYS = {"project", "pools", "endpoints", "jobs", "pipelines", "notebooks", "budget", "notify"}


def is_project(document: Part) -> bool:
    """Other tools' files have `jobs` and `endpoints` too, but with other keys beside them."""
    keys = {key for key in document.names() if not key.startswith("x-")}
    return keys <= _KEYS and any(document[key].is_keys for key in _KEYS - {"project"}) and not _has_ci_jobs(document)


def _has_ci_jobs(document: Part) -> bool:
    """A template for a CI service may have `jobs` and nothing else."""
    return any("steps" in job or "script" in job for job in document["jobs"].entries().values())


def check_project(
    path: Path,
    today: date,
    targets: Sequence[Target] = (),
    is_online: bool = False,
    text: str | None = None,
    cluster: Cluster | None = None,
    lists_nodes: bool = False,
) -> tuple[list[Row], list[Finding]]:
    """`targets` are kinds of card, in any number. With the file's `text`, the path may be `-`."""
    # Only here, since the spec's models take longer to import than a manifest takes to check.
    from stoker.checks.project_cards import check_cards
    from stoker.checks.project_clusters import Clusters
    from stoker.checks.project_file import read_file
    from stoker.checks.project_habits import check_habits, row_of
    from stoker.checks.project_lookups import ProjectLookups
    from stoker.checks.project_places import check_refusals, choose_machines
    from stoker.checks.project_tasks import row_of_definition

    file = read_file(path, text)
    clusters = Clusters(file, cluster, targets, lookups := ProjectLookups(file, is_online))
    of_pods = list(clusters.findings())
    of_places = [*choose_machines(file, today, lookups), *check_refusals(file)]
    needs, trials, findings = check_cards(file, today, targets, lookups)
    told = {(each.rule, each.place) for each in of_pods if each.severity is Severity.ERROR}  # a share is judged twice
    findings = [each for each in findings if (each.rule, each.place) not in told] + of_pods + of_places
    findings += [finding for name in file.specs for finding in check_habits(file, name, needs.get(name))]
    rows = [row_of(file, name) for name in file.endpoints]
    rows += [row_of_definition(file, name, spec, trials) for name, spec in file.defined.items()]
    rows = [replace(row, placements=clusters.placements(row.name, lists_nodes)) for row in rows]
    return rows, [*file.findings, *findings]
