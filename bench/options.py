"""The command line."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from bench.environments import PEERS

WITH_PEERS = ("wake", "noop", "latency", "bert")
LINES = (*WITH_PEERS, "sharing", "memory", "scale", "overhead", "proxy", "help", "check", "jobs", "cost")


@dataclass(frozen=True)
class Options:
    only: list[str]
    peers: list[str]
    repeats: int
    finalists: int
    duration: int
    traffic: int
    texts: int
    batch: int
    threads: int
    gpu: int
    untrained: bool
    engine: str | None
    image: str
    runtime_image: str | None
    json: Path | None


def parse() -> Options:
    parser = argparse.ArgumentParser("python -m bench", description="Measure Stoker beside other model servers.")
    add = parser.add_argument
    add(
        "--only", type=_some_of(known := (*LINES, "kubernetes")), default=list(LINES), help=f"some of {','.join(known)}"
    )
    add("--peers", type=_peers, default=list(PEERS), help=f"none, or some of {','.join(PEERS)}")
    add("--repeats", type=_positive, default=3, help="rounds (default: %(default)s)")
    add("--finalists", type=_positive, default=2, help="peer rows that each later round repeats (default: %(default)s)")
    add("--duration", type=_positive, default=2, help="seconds of each no-op run (default: %(default)s)")
    add("--traffic", type=_positive, default=60, help="seconds of traffic to the shared card (default: %(default)s)")
    add("--texts", type=_positive, default=96, help="requests in each DistilBERT run (default: %(default)s)")
    add("--batch", type=_positive, default=8, help="peers' largest DistilBERT batch (default: %(default)s)")
    add("--threads", type=_positive, default=1, help="torch threads on every side (default: %(default)s)")
    add("--gpu", type=int, choices=(0, 1), default=0, help="cards for Stoker's DistilBERT; needs --peers none")
    add("--untrained", action="store_true", help="time wakes with random weights, where nothing can be downloaded")
    add("--engine", metavar="unix://PATH", help="also time a container's wake, on this Docker or Podman")
    add("--image", default="python:3.11-slim", help="for containers; needs python3 (default: %(default)s)")
    add("--runtime-image", metavar="REF", help="Stoker's own, for the kubernetes line")
    add("--json", type=Path, metavar="FILE", help="also save every sample here")
    options = Options(**vars(parser.parse_args()))
    if set(options.only).isdisjoint(WITH_PEERS):
        options = replace(options, peers=[])
    if options.gpu and options.peers:
        parser.error("the peers run on the CPU, so --gpu 1 needs --peers none")
    if options.engine and options.peers:
        parser.error("peers run with no network, where a container can't be reached, so --engine needs --peers none")
    if "kubernetes" in options.only and (options.peers or not options.runtime_image):
        parser.error("the kubernetes line needs the network and Stoker's image: give --runtime-image, and no peers")
    if options.untrained and options.only != ["wake"]:
        parser.error("--untrained has no real vocabulary, so it needs --only wake")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    return options


def _some_of(choices: Iterable[str]) -> Callable[[str], list[str]]:
    def convert(text: str) -> list[str]:
        names = text.split(",")
        for name in names:
            if name not in choices:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(choices)}")
        return names

    return convert


def _peers(text: str) -> list[str]:
    return [] if text == "none" else _some_of(PEERS)(text)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
