"""The command line. It prints one JSON object, or what went wrong."""

import argparse
import json
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from bench import processes
from bench.faults import disk
from bench.faults.engine import Engine
from bench.faults.rig import Rig
from bench.faults.run import run
from bench.faults.soak import soak
from bench.results import Failure


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.faults", description="Stoker under faults, or for a long time.")
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("run", help="traffic, rollouts and jobs under faults").add_argument
    add("--seed", type=int, default=1)
    add("--rounds", type=int, default=10, help="each has every fault once (default: %(default)s)")
    add("--pause", type=float, default=0.4, help="mean seconds between faults, and between a caller's requests")
    add("--engine", metavar="unix://PATH", help="also run a container on this Docker, and cut that off")
    add("--image", default="python:3.11-slim", help="needs python3 (default: %(default)s)")
    add = commands.add_parser("soak", help="memory and file descriptors over many wakes").add_argument
    add("--minutes", type=float, default=20)
    add("--wakes", type=int, default=5000)
    return parser.parse_args()


def main() -> int:
    options = parse()
    if options.command == "run":
        disk.enter_namespace()
    processes.adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="faults-"))
    try:
        with ExitStack() as held:
            report = _run(options, folder, held) if options.command == "run" else _soak(options, folder, held)
    except Failure as failure:
        print(f"Failed: {failure}\nThe server's log, with the faults, is {folder}/server.log", file=sys.stderr)
        return 1
    shutil.rmtree(folder)
    print(json.dumps(report, indent=2, sort_keys=True))
    return 0


def _run(options: argparse.Namespace, folder: Path, held: ExitStack) -> object:
    engine = Engine(options.engine, options.image, folder) if options.engine else None
    if engine:
        _link_caches(folder)
        engine.connect()
        held.callback(lambda: [engine.docker("rm", "--force", each) for each in engine.containers()])
    held.enter_context(disk.mounted(folder / "disk"))
    rig = Rig(folder, {"DOCKER_HOST": f"unix://{folder}/engine.sock"})
    if engine:
        _link_caches(folder)
    held.callback(rig.end)
    rig.start()
    return run(rig, engine, options.seed, options.rounds, options.pause)


def _link_caches(folder: Path) -> None:
    """The engine mounts these, and sees what is under the small disk. So the same link goes there and on it."""
    (folder / "caches").mkdir(exist_ok=True)
    (containers := folder / "disk" / "home" / "containers").mkdir(parents=True)
    (containers / "caches").symlink_to(folder / "caches")


def _soak(options: argparse.Namespace, folder: Path, held: ExitStack) -> object:
    rig = Rig(folder)
    held.callback(rig.end)
    rig.start()
    wakes, trends = soak(rig, 60 * options.minutes, options.wakes)
    if grown := {role: trend for role, trend in trends.items() if not trend.is_flat}:
        raise Failure(f"these have grown: {grown}")
    return {"wakes": wakes, "processes": {role: asdict(trend) for role, trend in trends.items()}}


if __name__ == "__main__":
    sys.exit(main())
