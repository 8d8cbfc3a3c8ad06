"""Prepares while the network is there, then measures without it."""

import json
import os
import shutil
import signal
import sys
from dataclasses import asdict

from bench import (
    checking,
    cost,
    distilbert,
    environments,
    isolation,
    jobs,
    kubernetes,
    load,
    machine,
    memory,
    minilm,
    overhead,
    processes,
    proxy,
    report,
    scale,
    sharing,
    targets,
    wake,
)
from bench.options import Options, parse
from bench.results import Failure, Table, empty_tables

_MEASURES = {
    "wake": wake.measure_wake,
    "noop": load.measure_noop,
    "latency": load.measure_noop,
    "bert": load.measure_bert,
    "sharing": sharing.measure_sharing,
    "memory": memory.measure_memory,
    "scale": scale.measure_scale,
    "overhead": overhead.measure_overhead,
    "proxy": proxy.measure_proxy,
    "help": checking.measure_help,
    "check": checking.measure_checking,
    "jobs": jobs.measure_jobs,
    "cost": cost.measure_cost,
    "kubernetes": kubernetes.measure_kubernetes,
}
_WITHOUT_WRK = {"wake", "sharing", "memory", "help", "check", "cost", "kubernetes"}


def main() -> int:
    options = parse()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each timed start might compile its modules
    if isolation.is_inside():
        isolation.raise_loopback()
    else:
        # There are no peers to contain on a GPU, and a user namespace may hide the card. Nor would it see a container.
        isolate = not (options.gpu or options.engine or "kubernetes" in options.only) and isolation.is_available()
        if options.peers and not isolate:
            sys.exit(
                "Peers run only in a network namespace, and `unshare -rn` fails here. Allow it, or use --peers none."
            )
        prepare(options)
        if isolate:
            isolation.restart_inside()

    facts = machine.describe(options)
    tables = measure(options)
    print(report.render(tables, facts))
    if options.json:
        saved = {
            "options": asdict(options),
            "machine": facts,
            "tables": {line: asdict(table) for line, table in tables.items()},
            "targets": [asdict(verdict) for verdict in targets.judge(tables)],
            "remarks": targets.remarks(tables),
        }
        options.json.write_text(json.dumps(saved, indent=2, default=str) + "\n")
    return int(any(row.failure for table in tables.values() for row in table.rows.values()))


def prepare(options: Options) -> None:
    if set(options.only) - _WITHOUT_WRK and not shutil.which("wrk"):
        sys.exit("The load comes from wrk, which is not on the PATH. Install it, or choose other lines.")
    if "proxy" in options.only and not proxy.nginx_program():
        sys.exit("The proxy line compares with nginx, which is not installed. Install it, or use --only without proxy.")
    if options.engine and not shutil.which("docker"):
        sys.exit("--engine compares with `docker run`, and docker is not on the PATH. Install it.")
    if "kubernetes" in options.only and not shutil.which("kubectl"):
        sys.exit("The kubernetes line reaches its cluster through kubectl, which is not on the PATH. Install it.")
    if options.untrained:
        distilbert.use_untrained()
    if needs_distilbert(options):
        distilbert.folder()
    if "memory" in options.only:
        minilm.folder()
    for peer in options.peers:
        if not environments.is_built(peer):
            print(f"Building the environment for {peer}", file=sys.stderr)
            try:
                environments.build(peer)
            except Failure as failure:
                print(failure, file=sys.stderr)  # its rows will say so too, and the others still run


def measure(options: Options) -> dict[str, Table]:
    processes.adopt_orphans()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # unwind as on Ctrl-C, which ends the running contender
    if needs_distilbert(options):
        distilbert.expected()
    tables = empty_tables()
    for measure_line in dict.fromkeys(each for line, each in _MEASURES.items() if line in options.only):
        measure_line(tables, options)
    return {line: table for line, table in tables.items() if table.rows}


def needs_distilbert(options: Options) -> bool:
    return "wake" in options.only or "bert" in options.only


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
