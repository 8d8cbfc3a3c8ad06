"""The `stoker` command."""

import importlib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from stoker.cli.quick import QuickCommand, QuickLauncher, take_as_given

_COMMANDS = {  # each one's module, in the order of the help
    **{name: name for name in ("serve", "init", "check", "apply", "call", "build", "preview", "export")},
    "import": "importing",
    **dict.fromkeys(("run", "attach"), "run"),
    **dict.fromkeys(("runs", "cancel", "fetch"), "runs"),
    "trials": "trials",
    "notebook": "notebook",
    "ui": "ui",
    **dict.fromkeys(("ls", "show"), "ls"),
    **dict.fromkeys(("logs", "events", "gpus", "disk"), "look"),
    "cost": "cost",
    **{name: name for name in ("machines", "offers", "compat", "doctor", "schedule", "schema")},
    **dict.fromkeys(("start", "stop", "restart", "promote", "rollback", "rm"), "act"),
    **dict.fromkeys(("login", "logout"), "access"),
    **dict.fromkeys(("backup", "restore"), "backup"),
    "exec": "exec",
    "server": "server",
    "secret": "access",
    "token": "access",
    "notify": "notify",
}
_FUNCTIONS = {"exec": "execute", "import": "import_files"}  # these words are Python's own
_QUICK = {"check": QuickCommand, "cost": QuickCommand, "run": QuickLauncher}


class _Commands(TyperGroup):
    """Imports and builds only the command that is named."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        names_one = bool(args) and args[0] in _COMMANDS
        self.commands.update(_built(args[:1] if names_one else _COMMANDS))
        if names_one:  # so none of the group's own options is given
            take_as_given(self.get_params(ctx))
        return super().parse_args(ctx, args)


def _built(names: Iterable[str]) -> Mapping[str, Any]:
    holder = typer.Typer(pretty_exceptions_enable=False, rich_markup_mode=None)
    for name in names:
        found = getattr(importlib.import_module(f"stoker.cli.{_COMMANDS[name]}"), _FUNCTIONS.get(name, name))
        if isinstance(found, typer.Typer):
            holder.add_typer(found, name=name)
        else:
            holder.command(name, cls=_QUICK.get(name))(found)
    return typer.main.get_group(holder).commands


app = typer.Typer(cls=_Commands, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"stoker {version('stoker')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Run models on GPUs, and let go of the GPU whenever nobody is using it."""
