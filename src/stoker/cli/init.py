"""`stoker init`."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from stoker.cli.text import fail, printable
from stoker.spec.errors import SpecError, without_credentials
from stoker.spec.model import FORMS

_FILE = "stoker.yaml"


def init(
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help=f"{FORMS}. By default, one that is in this folder.")
    ] = None,
) -> None:
    """Write a stoker.yaml in this folder, to start from."""
    from stoker.spec import starter
    from stoker.spec.project import json_schema

    folder = Path.cwd()
    try:
        chosen = starter.find_model(folder) if model is None else starter.check_model(model, folder)
        text = starter.starter_text(chosen or starter.EXAMPLE_MODEL, folder)
    except SpecError as error:
        raise typer.BadParameter(str(error), param_hint="MODEL") from None
    try:
        _create(folder / _FILE, text)
        with suppress(FileExistsError):
            _create(folder / starter.SCHEMA_FILE, json.dumps(json_schema(), indent=2) + "\n")
    except FileExistsError:
        fail(f"{_FILE} already exists here, and was left as it is. Edit it, or move it away first.")
    except OSError as error:
        fail(f"Can't write in {folder}: {error.strerror}.")
    what = without_credentials(chosen) if chosen else "an example model, since this folder has none"
    print(printable(f"Wrote {_FILE} for {what}. Next: stoker apply"))


def _create(path: Path, text: str) -> None:
    file = open(path, "x", encoding="utf-8")  # noqa: SIM115
    try:
        with file:
            file.write(text)
    except OSError:
        path.unlink()  # half a file would stand in the way of the next try
        raise
