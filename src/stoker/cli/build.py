"""`stoker build`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stoker.cli.progress import Progress
from stoker.cli.text import fail, note, say
from stoker.spec.errors import Mistakes, SpecError, did_you_mean
from stoker.spec.units import format_size

if TYPE_CHECKING:
    from stoker.spec.file import ProjectFile


def build(
    name: Annotated[str, typer.Argument(metavar="NAME", help="An endpoint with a Python model.")],
    file: Annotated[Path, typer.Option("--file", metavar="FILE", help="Where it is defined.")] = Path("stoker.yaml"),
    tag: Annotated[str | None, typer.Option(metavar="IMAGE", help="The image's name. By default, NAME.")] = None,
    push: Annotated[bool, typer.Option("--push", help="Push it to the registry that --tag names.")] = False,
    base: Annotated[
        str | None, typer.Option(metavar="IMAGE", help="The image to build on. By default, Python's slim one.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Only write the build folder here. It needs no engine.")
    ] = None,
) -> None:
    """Turn a Python model into a container image."""
    _check_options(tag, push, base, folder)
    import asyncio

    from stoker.core.platforms import USUAL_PORT
    from stoker.home import Home
    from stoker.host.containers.errors import EngineError
    from stoker.images.building import build_image, keep_folder
    from stoker.images.folder import Request

    progress, home = Progress(), Home()
    cache, file = home.path / "cache" / "build", file / "stoker.yaml" if file.is_dir() else file

    def tell(text: str) -> None:
        progress.clear()
        note(text)

    project = None
    try:
        project = _read(file, name)
        left_out = [file.absolute(), home.path, *filter(None, [folder])]
        request = Request(project, name, base, left_out, cache / "downloads", tell, progress.bytes)
        if folder:
            secrets = keep_folder(request, folder)
            sources = {variable: request.spec.secrets.get(variable, variable) for variable in secrets}
            options = "".join(f"--secret id={variable},env={source} " for variable, source in sources.items())
            export = f" Export {', '.join(sources.values())} for it." if sources else ""
            tell(f"Wrote {folder}, which Docker or Podman can build.{export}")
            say(f"docker build {options}--tag {tag or name} {shlex.quote(str(folder))}")
        else:
            image = asyncio.run(build_image(request, tag or name, push, cache))
            size = f" ({format_size(image.size)})" if image else ""
            tell(f"Built{' and pushed' * push} {tag or name}{size}. It listens on port {USUAL_PORT}.")
            say(tag or name)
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


def _check_options(tag: str | None, push: bool, base: str | None, folder: Path | None) -> None:
    from stoker.spec.container import parse_image

    for option, reference in (("--tag", tag), ("--base", base)):
        try:
            if reference is not None:
                parse_image(reference)
        except SpecError as error:
            raise typer.BadParameter(str(error), param_hint=option) from None
    if "@" in (tag or ""):
        raise typer.BadParameter("A digest comes from the image. Give a name, as in acme/ranker:3.", param_hint="--tag")
    if push and folder:
        raise typer.BadParameter("--folder builds no image, so there is none to push.", param_hint="--push")
    if push and "/" not in (tag or ""):
        raise typer.BadParameter("Say where to, as in --tag example.com/acme/ranker:3.", param_hint="--push")


def _read(file: Path, name: str) -> "ProjectFile":
    from stoker.spec.file import read_project

    project = read_project(file)
    endpoints = project.project.endpoints
    if name not in endpoints:
        known = f" It has {', '.join(list(endpoints)[:10]) or 'none'}."
        raise SpecError(f"{file} has no endpoint {name[:100]!r}.{did_you_mean(name, endpoints) or known}")
    if endpoints[name].is_server:
        raise SpecError(
            f"{name} is a server of its own, and `stoker build` is for a Python `model` with no `engine`. "
            "To put a server into an image, write it a Dockerfile, and name that folder in `build`."
        )
    return project
