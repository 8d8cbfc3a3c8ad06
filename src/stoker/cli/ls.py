"""`stoker ls`."""

import json
from typing import Annotated, Any

import typer

from stoker.cli.text import printable


def ls(as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with more detail.")] = False) -> None:
    """List the workloads and their state."""
    from stoker.cli import client

    workloads = client.get("/workloads")
    if as_json:
        print(json.dumps(workloads, indent=2))
        return
    rows = [["NAME", "KIND", "STATE", "DEVICE", "URL"], *map(_row, workloads)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(printable("  ".join(map(str.ljust, row, widths)).rstrip()))
    for workload in workloads:
        if workload["detail"]:
            print(printable(f"{workload['name']}: {workload['detail']}"))


def _row(workload: dict[str, Any]) -> list[str]:
    cards = ",".join(card[:12] for card in workload["gpus"])  # a UUID's start is enough to find it in nvidia-smi -L
    device = "cpu" if workload["device"] == "cpu" else cards or "-"
    return [workload["name"], workload["kind"], workload["state"], device, workload["url"]]
