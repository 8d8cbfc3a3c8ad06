"""`stoker ls` and `stoker show`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from stoker.cli.connect import Name, connected
from stoker.cli.runs import print_parts, print_run, run_unless_a_workload
from stoker.cli.text import AsJson, local_time, print_facts, print_json, print_table, say, short_id
from stoker.spec.units import format_duration, format_size

if TYPE_CHECKING:
    from stoker.views import Revision, Workload


def ls(
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Only this project's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the workloads and their state."""
    with connected() as client:
        workloads = client.workloads(project)
    if as_json:
        print_json(workloads)
        return
    rows = [[workload.name, workload.kind, workload.state, _device(workload), workload.url] for workload in workloads]
    print_table(["NAME", "KIND", "STATE", "DEVICE", "URL"], rows)
    remarks: dict[str, list[str]] = {}
    for workload in workloads:
        for remark in filter(None, dict.fromkeys([workload.detail, _rollout(workload), _hours(workload)])):
            remarks.setdefault(remark, []).append(workload.name)
    for remark, names in remarks.items():
        say(f"{', '.join(names[:3])}{f' and {len(names) - 3} more' * (len(names) > 3)}: {remark}")


def show(name: Name, as_json: AsJson = False) -> None:
    """Show one workload: its state, settings, revisions and last events. Or a run, such as train#12."""
    with connected() as client:
        if run := run_unless_a_workload(client, name):
            print_json(run) if as_json else print_run(run)
            return
        workload, revisions, events = client.workload(name), client.revisions(name), client.events(name, limit=10)
        run = client.run(workload.run) if workload.run else None
    current = next(
        (each for each in revisions if each.number == workload.revision), revisions[-1] if revisions else None
    )
    if as_json:
        print_json({**asdict(workload), "spec": current and current.spec, "revisions": revisions})
        return
    wake = workload.last_wake
    facts = {
        "State": workload.state + (f" ({workload.detail})" if workload.detail else ""),
        "Address": workload.url,
        "Run": workload.run and f"{name}#{workload.run}" + f" on {_device(workload)}" * bool(workload.gpus),
        "Project": f"{workload.project}, owned by {workload.owner}",
        "Replicas": f"{workload.replicas} on {_device(workload)}".removesuffix(" on -") if workload.replicas else None,
        "Pods": ", ".join(workload.pods),
        "GPU memory": workload.gpu_memory_bytes and f"{format_size(workload.gpu_memory_bytes)} for each replica",
        "Hours": workload.schedule,
        "Cron": workload.cron,
        "Now": _hours(workload),
        "Preview of": workload.preview_of,
        "Expires": workload.expires_at and local_time(workload.expires_at),
        "Last start": wake and f"{format_duration(wake.seconds)}, from {wake.source}",
        "Rollout": _rollout(workload),
    }
    print_facts(facts)
    for card, why in workload.unusable_gpus.items():
        say(f"{'Never on':12}{short_id(card)}: {why}")
    if run:
        print_parts(run)
    if current:
        _print_revisions(current, revisions, "serving" if workload.kind == "endpoint" else "current")
    say("")
    for event in events:
        say(f"{local_time(event.time)}  {event.message}")
    if output := workload.output or (workload.rollout.output if workload.rollout else []):
        say("\n".join(["\nIts last lines:", *(f"  {line}" for line in output)]))


def _print_revisions(current: "Revision", revisions: list["Revision"], in_force: str) -> None:
    say(f"\nRevision {current.number}{', applied with --skip-checks' * current.skips_checks}")
    for key, setting in current.spec.items():
        if key == "steps":
            say("\n".join(["  steps:", *(f"    {name}: {_text(step)}" for name, step in setting.items())]))
        else:
            version = current.versions.get(key, setting)
            say(f"  {key}: {_text(setting)}" + f" ({version})" * (version != setting))
    if current.folder:
        say(f"  in {current.folder}")
    say("")
    rows = [
        [
            each.number,
            each.status.replace("serving", in_force),
            local_time(each.created_at),
            each.author,
            each.note[:100],
        ]
        for each in revisions
    ]
    print_table(["REVISION", "STATUS", "CREATED", "BY", "NOTE"], rows)


def _text(setting: object) -> str:
    return setting if isinstance(setting, str) else json.dumps(setting, ensure_ascii=False)


def _device(workload: "Workload") -> str:
    if not workload.gpus:
        return "cpu" if workload.device == "cpu" else "-"
    if workload.gpus[0].startswith("SIM-"):
        return f"{','.join(workload.gpus)}(simulated)"
    return "cpu" if workload.device == "cpu" else ",".join(map(short_id, workload.gpus))


def _hours(workload: "Workload") -> str | None:
    if workload.manual:
        until = f" until {workload.manual_until}" if workload.manual_until else ""
        what = "its cron is paused" if workload.cron else "started" if workload.manual == "start" else "stopped"
        return f"{what} by hand{until}"
    if workload.due_at:
        return f"runs next at {workload.due_at}"
    return f"opens at {workload.opens_at}" if workload.opens_at else None


def _rollout(workload: "Workload") -> str | None:
    if (rollout := workload.rollout) is None or (rollout.detail == workload.detail and workload.revision is None):
        return None
    if rollout.state == "canary":
        return f"revision {rollout.revision} takes {rollout.canary_percent}% of requests"
    return f"revision {rollout.revision} {'' if rollout.state == 'failed' else 'is '}{rollout.state}: {rollout.detail}"
