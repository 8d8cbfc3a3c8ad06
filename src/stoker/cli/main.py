"""The `stoker` command."""

import importlib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from stoker.cli.quick import PlainCommand, QuickCommand, QuickLauncher, take_as_given

# Each one's module, and the first sentence of its help. It is repeated here so that listing them imports none.
_COMMANDS = {
    "serve": ("serve", "Serve one model at a fixed address, in the foreground."),
    "init": ("init", "Write a stoker.yaml in this folder, to start from."),
    "check": ("check", "Find GPU mistakes in stoker.yaml, or in other tools' manifests."),
    "apply": ("apply", "Make the server run what stoker.yaml says."),
    "call": ("call", "Send a request to an endpoint, and print its answer."),
    "build": ("build", "Turn a workload, or Stoker itself, into a container image."),
    "preview": ("preview", "Give a pull request an endpoint of its own that sleeps and expires."),
    "export": ("export", "Print a workload or a pool in another tool's format."),
    "import": ("importing", "Print other tools' workloads as a stoker.yaml."),
    "run": ("run", "Queue a job, a pipeline or a command, follow it, and exit with its code."),
    "attach": ("run", "Follow a run, and exit with its code."),
    "runs": ("runs", "List runs, newest first."),
    "cancel": ("runs", "End runs: SIGTERM, and SIGKILL after their grace period."),
    "fetch": ("runs", "Copy what a run wrote to $STOKER_OUTPUT into a new folder."),
    "trials": ("trials", "List a sweep's trials, best first."),
    "notebook": ("notebook", "Start your JupyterLab, and print its address with its token."),
    "ui": ("ui", "Open the dashboard, signed in."),
    "ls": ("ls", "List the workloads and their state."),
    "show": ("ls", "Show one workload: its state, settings, revisions and last events."),
    "logs": ("look", "Print what a workload or a run has written."),
    "events": ("look", "Print what has happened, to one workload or to all."),
    "gpus": ("look", "List the cards, and who holds them."),
    "disk": ("look", "Show what snapshots, downloads, environments, runs and notebooks take up."),
    "cost": ("cost", "Show where the money went, and what could be saved."),
    "machines": ("machines", "List the machines of ssh, aws and gcp pools, with what they cost and when they stop."),
    "offers": ("offers", "Compare the clouds' GPU machines, cheapest first."),
    "compat": ("compat", "Will this build run on this card? With no build, show those that do."),
    "doctor": ("doctor", "Examine this machine: driver, cards, container engine, and whether torch computes."),
    "schedule": ("schedule", "Show the hours that a schedule means, or the times of a job's cron."),
    "schema": ("schema", "Print the JSON Schema of stoker.yaml, for editors."),
    "start": ("act", "Start an endpoint or a notebook now, even outside its hours."),
    "stop": ("act", "Stop an endpoint or a notebook, so that requests do not wake it."),
    "restart": ("act", "Load a model afresh, with the secrets as they are now."),
    "promote": ("act", "Give a canary all of the requests, or another share."),
    "rollback": ("act", "Go back to an earlier revision, or end a canary."),
    "rm": ("act", "Remove workloads, once their requests are answered and their runs are cancelled."),
    "login": ("access", "Use a server elsewhere from now on."),
    "logout": ("access", "Forget the server of `stoker login`, and use this machine's again."),
    "backup": ("backup", "Write the server's state to a new file, secrets included."),
    "restore": ("backup", "Bring a backup's state into this home."),
    "exec": ("exec", "Run a command in an endpoint's container, or beside its command."),
    "server": ("server", "Run the server."),
    "secret": ("access", "Values that workloads get as variables, and that are never shown."),
    "token": ("access", "Give people and programs access to the server."),
    "notify": ("notify", "Webhooks that hear of budgets, failures, idle spend and expiry."),
}
_FUNCTIONS = {"exec": "execute", "import": "import_files"}  # these words are Python's own
_QUICK = {"check": QuickCommand, "cost": QuickCommand, "run": QuickLauncher}


class _Commands(TyperGroup):
    """Imports and builds only the command that is named."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args in ([], ["--help"]):
            self.commands.update({name: TyperCommand(name, short_help=text) for name, (_, text) in _COMMANDS.items()})
        elif args[0] in _COMMANDS:  # so none of the group's own options is given
            self.commands.update(_built(args[:1]))
            take_as_given(self.get_params(ctx))
        else:
            self.commands.update(_built(_COMMANDS))
        return super().parse_args(ctx, args)


def _built(names: Iterable[str]) -> Mapping[str, Any]:
    holder = typer.Typer(pretty_exceptions_enable=False, rich_markup_mode=None)
    for name in names:
        module, _ = _COMMANDS[name]
        found = getattr(importlib.import_module(f"stoker.cli.{module}"), _FUNCTIONS.get(name, name))
        if isinstance(found, typer.Typer):
            holder.add_typer(found, name=name)
        else:
            holder.command(name, cls=_QUICK.get(name, PlainCommand))(found)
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
