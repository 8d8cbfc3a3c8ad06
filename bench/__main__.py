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
    if set(options.only) - {"wake", "sharing", "memory", "help", "check", "cost", "kubernetes"} and not shutil.which(
        "wrk"
    ):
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
    if "wake" in options.only:
        wake.measure_wake(tables, options)
    if "noop" in options.only or "latency" in options.only:
        load.measure_noop(tables, options)
    if "bert" in options.only:
        load.measure_bert(tables, options)
    if "sharing" in options.only:
        sharing.measure_sharing(tables, options)
    if "memory" in options.only:
        memory.measure_memory(tables, options)
    if "scale" in options.only:
        scale.measure_scale(tables, options)
    if "overhead" in options.only:
        overhead.measure_overhead(tables, options)
    if "proxy" in options.only:
        proxy.measure_proxy(tables, options)
    if "help" in options.only:
        checking.measure_help(tables["help"], options)
    if "check" in options.only:
        checking.measure_checking(tables, options)
    if "jobs" in options.only:
        jobs.measure_jobs(tables, options)
    if "cost" in options.only:
        cost.measure_cost(tables, options)
    if "kubernetes" in options.only:
        kubernetes.measure_kubernetes(tables, options)
    return {line: table for line, table in tables.items() if table.rows}


def needs_distilbert(options: Options) -> bool:
    return "wake" in options.only or "bert" in options.only


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
