"""The two things that `stoker build` does: write a folder that stays, or have an engine build from one that goes."""

import asyncio
import os
import shlex
import tempfile
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stoker.files import remove_folder
from stoker.host.containers.engine import connect
from stoker.host.containers.errors import EngineError
from stoker.host.containers.image import Image
from stoker.host.envs.hiding import hide
from stoker.images.credentials import to_hide
from stoker.images.dockerfile import HEADING
from stoker.images.inside.order import FAILURE, FOLDER
from stoker.images.staging import Stage
from stoker.runtime.bundle import CODE, MANIFEST, WEIGHTS
from stoker.snapshots.tree import Progress
from stoker.spec.container import BuildSpec
from stoker.spec.errors import SpecError

_OURS = {"Dockerfile", ".stokerignore", ".DS_Store", str(FOLDER), CODE, MANIFEST, WEIGHTS}


@dataclass(frozen=True)
class Plan:
    write: Callable[[Stage], Coroutine[Any, Any, dict[str, str]]]  # returns the secrets that the build is to be lent
    engine: str | None  # as a pool's `container_engine`
    say: Callable[[str], None]
    progress: Progress
    build: BuildSpec = field(default_factory=BuildSpec)  # its context is in the build folder


def keep_folder(plan: Plan, folder: Path) -> list[str]:
    """Returns the names of the secrets that building from it takes. An earlier one is replaced only on success."""
    if os.path.lexists(folder) and not _is_replaceable(folder):
        raise SpecError(f"{folder} holds files that `stoker build` did not write. Name a new or an empty one.")
    folder = Path(os.path.realpath(folder))
    with _unfinished(folder.parent) as unfinished:
        stage = Stage(unfinished, may_link=False, progress=plan.progress)
        secrets = asyncio.run(plan.write(stage))
        unfinished.chmod(0o755)
        remove_folder(folder)
        unfinished.rename(folder)
    return sorted(secrets)


async def build_image(plan: Plan, tag: str, push: bool, scratch: Path) -> Image | None:
    engine = await connect(plan.engine)  # before anything large is fetched
    with _unfinished(scratch) as folder:
        secrets = await plan.write(Stage(folder, may_link=True, progress=plan.progress))
        hidden = to_hide(secrets)
        failure: list[str] = []

        def on_output(line: str) -> None:
            line = hide(line, hidden)
            if FAILURE in line:
                failure.append(line.partition(FAILURE)[2].removeprefix(" "))
            elif line.strip():
                plan.say(line)

        plan.say(f"Building {tag} with {engine.name.title()}")
        context, how = folder / plan.build.context, plan.build
        try:
            await engine.build(context, tag, on_output, how.dockerfile, how.args, how.target, secrets)
        except EngineError as error:
            # BuildKit repeats the end of a failed step's output.
            raise SpecError("\n".join(dict.fromkeys(failure)) or hide(str(error), hidden)) from None
    if push:
        await engine.push(tag, plan.say)
    return await engine.image(tag)


def build_line(plan: Plan, folder: Path, tag: str, secrets: Mapping[str, str]) -> str:
    """For a folder that stays. `secrets` has the shell's variable for each."""
    how, context = plan.build, folder / plan.build.context
    words = [word for variable, name in secrets.items() for word in ("--secret", f"id={variable},env={name}")]
    words += [word for name, value in how.args.items() for word in ("--build-arg", f"{name}={value}")]
    words += ["--target", how.target] if how.target else []
    words += ["--file", str(context / how.dockerfile)] if how.dockerfile != "Dockerfile" else []
    return shlex.join(["docker", "build", *words, "--tag", tag, str(context)])


def _is_replaceable(folder: Path) -> bool:
    try:
        names = set(os.listdir(folder))
        marked = folder / ("Dockerfile" if "Dockerfile" in names else ".stokerignore")
        return not names or (names <= _OURS and marked.read_bytes().startswith(HEADING.encode()))
    except OSError:
        return False


@contextmanager
def _unfinished(parent: Path) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=".stoker-build-", dir=parent))
    try:
        (folder / ".stokerignore").write_text(f"{HEADING}\n*\n")  # in a project, it must not become part of the code
        yield folder
    finally:
        remove_folder(folder)
