"""`stoker compat`."""

from collections import Counter
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stoker.cli.options import misused, option
from stoker.cli.text import AsJson, print_json, say
from stoker.spec.errors import SpecError

if TYPE_CHECKING:
    from stoker.core.compat.hosts import Host
    from stoker.core.compat.model import Verdict


def compat(
    gpu: Annotated[
        str | None, option("CARD", "Such as L4, 2xA100-80GB, g6.xlarge or 8.9. The default is this machine's cards.")
    ] = None,
    driver: Annotated[str | None, option("V", "Such as 535.104.05, or the branch, 535.")] = None,
    cloud: Annotated[str | None, option("NAME", "aws, gcp or azure: fail if it has retired the card.")] = None,
    nodes: Annotated[list[Path] | None, option("FILE", "The cards of `kubectl get nodes -o yaml`.")] = None,
    context: Annotated[str | None, option("NAME", "The cards of this cluster's nodes.")] = None,
    cuda: Annotated[str | None, option("V", "A program built with this toolkit.")] = None,
    torch: Annotated[str | None, option("V", "Such as 2.13.0, or 2.13.0+cu126.")] = None,
    tensorflow: Annotated[str | None, option("V", "Such as 2.18.0.")] = None,
    image: Annotated[str | None, option("REF", "An image, by its tag and config. No layer is pulled.")] = None,
    requirements: Annotated[list[Path] | None, option("FILE", "What pip would install from it.")] = None,
    env: Annotated[Path | None, option("PATH", "A virtual or conda environment, or its python.")] = None,
    dockerfile: Annotated[Path | None, option("FILE", "The image that it would build.")] = None,
    model: Annotated[str | None, option("hf:ORG/NAME", "Whether its weights, or a folder's, fit.")] = None,
    dtype: Annotated[str | None, option("FORMAT", "That the model is loaded in, such as bfloat16.")] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Read no image's config, and ask no hub.")] = False,
    insecure_registry: Annotated[list[str] | None, option("HOST", "A registry that has no TLS.")] = None,
    as_json: AsJson = False,
) -> None:
    """Will this build run on this card? With no build, show those that do."""
    from stoker.core.compat.hosts import judge_host
    from stoker.probes.sources import Sources

    sources = Sources(
        *(cuda, torch, tensorflow, image, requirements or (), env, dockerfile, offline, insecure_registry or ())
    )
    try:
        if dtype is not None and model is None:
            raise SpecError("--dtype is for a model. Give --model too.")
        hosts = _hosts(gpu, driver, cloud, nodes or [], context)
        builds = {is_arm: sources.builds(is_arm) for is_arm in {host.target.is_arm for host in hosts}}
        weights = None if model is None else sources.weights(model, dtype)
    except SpecError as problem:
        misused(problem)
    is_unread, today = model is not None and weights is None, date.today()
    verdicts = [(host, judge_host(host, builds[host.target.is_arm], weights, is_unread, today)) for host in hosts]
    (_print_json if as_json else _print)(verdicts, list(dict.fromkeys(sources.notes)))
    raise typer.Exit(1 if any(each.verdict == "fails" for _, each in verdicts) else 0)


def _hosts(
    gpu: str | None, driver: str | None, cloud: str | None, nodes: list[Path], context: str | None
) -> list["Host"]:
    from stoker.core.compat.hosts import given_host, parse_cloud, parse_driver

    driver = None if driver is None else parse_driver(driver)
    cloud = None if cloud is None else parse_cloud(cloud)
    if nodes or context is not None:
        if gpu is not None:
            raise SpecError("--gpu names a card, and --nodes and --context read them. Give one of the two.")
        return _of_nodes(nodes, context, driver, cloud)
    return _local() if gpu is None and driver is None else [given_host(gpu, driver, cloud)]


def _of_nodes(files: list[Path], context: str | None, driver: str | None, cloud: str | None) -> list["Host"]:
    """`driver` and `cloud` are for the nodes whose labels don't say."""
    from stoker.core.cluster.hardware import hardware_of
    from stoker.core.compat.hosts import Host
    from stoker.core.compat.model import Target, unknown
    from stoker.probes.cluster import read_cluster

    hosts = []
    for each in hardware_of(read_cluster(files, context)):
        target = replace(each.target, driver=each.target.driver or driver, cloud=each.cloud or cloud)
        hosts.append(Host(each.where, target))
    return hosts or [Host("the cluster", Target(), settled=unknown("None of its nodes has a GPU."))]


def _local() -> list["Host"]:
    from stoker.core.compat.hosts import Host
    from stoker.core.compat.model import Target, fails, unknown
    from stoker.core.gpus.suitability import target_of
    from stoker.host.cards import BrokenDriver, find_cards

    try:
        kinds = Counter(map(target_of, find_cards()))
    except BrokenDriver:
        broken = replace(fails("Its NVIDIA driver does not work."), fix="Run `stoker doctor` to learn why.")
        return [Host("this machine", Target(), settled=broken)]
    none = unknown("No NVIDIA card was found here. To ask about another machine, give --gpu and --driver, or --nodes.")
    hosts = [Host("this machine", target, count) for target, count in kinds.items()]
    return hosts or [Host("this machine", Target(), settled=none)]


def _print(verdicts: list[tuple["Host", "Verdict"]], notes: list[str]) -> None:
    for host, verdict in verdicts:
        say(f"{verdict.verdict}: {host}")
        for reason in verdict.reasons:
            say(f"  {reason}")
        if verdict.fix:
            say(f"  Fix: {verdict.fix}")
    for each in notes:
        say(f"Note: {each}")


def _print_json(verdicts: list[tuple["Host", "Verdict"]], notes: list[str]) -> None:
    from stoker.core.compat.model import worst

    def fields(verdict: "Verdict", more: list[str]) -> dict[str, object]:
        reasons = [*verdict.reasons, *filter(None, [verdict.fix]), *more]
        return {"verdict": verdict.verdict, "reasons": reasons, "fix": verdict.fix or None}

    if len(verdicts) == 1:
        print_json(fields(verdicts[0][1], notes))
        return
    named = (
        replace(each, reasons=tuple(f"{host}: {one}" for one in each.reasons), fix=each.fix and f"{host}: {each.fix}")
        for host, each in verdicts
    )
    targets = [{"name": str(host), **fields(each, [])} for host, each in verdicts]
    print_json({**fields(worst(named), notes), "targets": targets})
