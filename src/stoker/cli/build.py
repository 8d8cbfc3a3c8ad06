"""`stoker build`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from stoker.cli.options import parsed
from stoker.cli.progress import Progress
from stoker.cli.text import fail, note, say
from stoker.spec.errors import Mistakes, SpecError
from stoker.spec.units import format_size

_RUNTIME_TAG = "stoker-runtime"


def build(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="An endpoint, job or notebook, PIPELINE.STEP or ENDPOINT.CONTAINER."),
    ] = None,
    file: Annotated[Path, typer.Option("--file", metavar="FILE", help="Where it is defined.")] = Path("stoker.yaml"),
    tag: Annotated[str | None, typer.Option(metavar="IMAGE", help="The image's name. By default, NAME.")] = None,
    push: Annotated[bool, typer.Option("--push", help="Push it to the registry that --tag names.")] = False,
    base: Annotated[
        str | None, typer.Option(metavar="IMAGE", help="The image to build on. By default, Python's slim one.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Only write the build folder here. It needs no engine.")
    ] = None,
    runtime: Annotated[bool, typer.Option("--runtime", help="Build Stoker's own image, for Kubernetes.")] = False,
    extra: Annotated[
        list[str] | None, typer.Option(metavar="EXTRA", help="With --runtime: add this extra, such as hf.")
    ] = None,
    without: Annotated[
        list[str] | None, typer.Option(metavar="EXTRA", help="With --runtime: leave out this extra, such as azure.")
    ] = None,
    package: Annotated[
        list[str] | None, typer.Option(metavar="REQUIREMENT", help="With --runtime: add this package.")
    ] = None,
) -> None:
    """Turn a workload, or Stoker itself, into a container image."""
    _check_subject(name, runtime, {"--extra": extra, "--without": without, "--package": package})
    _check_options(tag, push, base, folder)
    import asyncio
    from dataclasses import replace
    from functools import partial

    from stoker.home import Home
    from stoker.host.containers.errors import EngineError
    from stoker.images.building import Plan, build_image, build_line, keep_folder
    from stoker.images.folder import Request, write_folder
    from stoker.images.runtime_image import RuntimeRequest, write_runtime_folder
    from stoker.images.target import find_target
    from stoker.runtime.bundle import CODE
    from stoker.spec.file import read_project

    progress, home = Progress(), Home()
    cache, file = home.path / "cache" / "build", file / "stoker.yaml" if file.is_dir() else file

    def tell(text: str) -> None:
        progress.clear()
        note(text)

    project, secret_names, tag = None, {}, tag or (name or _RUNTIME_TAG).replace(".", "-")
    try:
        if name is None:
            wishes = RuntimeRequest(base, _extras(extra or [], without or []), _packages(package or []))
            plan = Plan(partial(write_runtime_folder, wishes, tell), None, tell, progress.bytes)
            next_step = " Name it in a Kubernetes pool's `runtime_image`, or give it to the Helm chart."
        else:
            project = read_project(file)
            target = find_target(project.project, name)
            left_out = [file.absolute(), home.path, *filter(None, [folder])]
            request = Request(project, target, base, left_out, cache / "downloads", tell, progress.bytes)
            pool, secret_names = project.project.pools.get(request.spec.pool), request.spec.secrets
            plan = Plan(partial(write_folder, request), pool.container_engine if pool else None, tell, progress.bytes)
            if own := target.spec.build:
                if base:
                    raise SpecError(f"{name} has a Dockerfile of its own, which names its base. Leave --base out.")
                plan = replace(plan, build=own.model_copy(update={"context": CODE}))
            next_step = f" It listens on port {target.port}." if target.port else ""
        if folder:
            sources = {variable: secret_names.get(variable, variable) for variable in keep_folder(plan, folder)}
            export = f" Export {', '.join(sources.values())} for it." if sources else ""
            tell(f"Wrote {folder}, which Docker or Podman can build.{export}")
            say(build_line(plan, folder, tag, sources))
        else:
            image = asyncio.run(build_image(plan, tag, push, cache))
            size = f" ({format_size(image.size)})" if image else ""
            tell(f"Built{' and pushed' * push} {tag}{size}.{next_step}")
            say(tag)
    except Mistakes as error:
        progress.clear()
        lines = ((each.line or (project.line_of(each.path) if project else 1), each) for each in error.mistakes)
        fail("\n".join(f"{file}:{line}: {type(each)(each.path, each.message)}" for line, each in lines))
    except (SpecError, EngineError) as error:
        progress.clear()
        fail(error)
    except OSError as error:
        progress.clear()
        fail(f"The build folder could not be written: {error}. Check the disk's space and rights.")


def _check_subject(name: str | None, runtime: bool, runtime_options: dict[str, list[str] | None]) -> None:
    if runtime and name is not None:
        raise typer.BadParameter("The runtime image is for all endpoints. Leave NAME out.", param_hint="--runtime")
    if not runtime and name is None:
        raise typer.BadParameter("Name a workload, or give --runtime for Stoker's own image.", param_hint="NAME")
    for option, values in runtime_options.items():
        if values and not runtime:
            raise typer.BadParameter(
                "It is for --runtime. A workload's packages go in `requirements`.", param_hint=option
            )


def _extras(added: list[str], left_out: list[str]) -> tuple[str, ...]:
    from stoker.images.own_copy import extras
    from stoker.images.runtime_image import USUAL_EXTRAS

    def names(values: list[str], known: Sequence[str], option: str) -> set[str]:
        given = {name.strip().lower() for value in values for name in value.split(",")}
        for name in sorted(given - set(known)):
            raise typer.BadParameter(f"{name[:100]!r} is not one of {', '.join(known)}.", param_hint=option)
        return given

    chosen = (set(USUAL_EXTRAS) - names(left_out, USUAL_EXTRAS, "--without")) | names(added, extras(), "--extra")
    return tuple(sorted(chosen - {"onnx"} if "onnx-gpu" in chosen else chosen))  # both install the same module


def _packages(lines: list[str]) -> tuple[str, ...]:
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    from stoker.host.envs.hiding import hide_passwords

    for line in lines:
        try:
            name, problem = str(canonicalize_name(Requirement(line).name)), None
        except InvalidRequirement:
            name, problem = "", f"{hide_passwords(line)[:100]!r} is not a requirement. Write it as in 'polars>=1'."
        if name == "stoker":
            problem = "The image gets this Stoker's source. Name its extras with --extra."
        elif name and hide_passwords(line) != line:
            problem = "All who get the image could read the password in it. Use an index, by PIP_INDEX_URL."
        if problem:
            raise typer.BadParameter(problem, param_hint="--package")
    return tuple(str(Requirement(line)) for line in lines)


def _check_options(tag: str | None, push: bool, base: str | None, folder: Path | None) -> None:
    from stoker.spec.container import parse_image

    for option, reference in (("--tag", tag), ("--base", base)):
        if reference is not None:
            parsed(option, parse_image, reference)
    if "@" in (tag or ""):
        raise typer.BadParameter("A digest comes from the image. Give a name, as in acme/ranker:3.", param_hint="--tag")
    if push and folder:
        raise typer.BadParameter("--folder builds no image, so there is none to push.", param_hint="--push")
    if push and "/" not in (tag or ""):
        raise typer.BadParameter("Say where to, as in --tag example.com/acme/ranker:3.", param_hint="--push")
