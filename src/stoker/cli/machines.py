"""`stoker machines`, with `stop`, `reset` and `orphans`."""

import sys
import time
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from stoker.cli.connect import connected
from stoker.cli.progress import Progress
from stoker.cli.text import AsJson, fail, note, print_json, print_table, say
from stoker.core.wording import counted, format_figure, listed
from stoker.facts.machines import HOURS_A_MONTH

if TYPE_CHECKING:
    from stoker.client.client import Client
    from stoker.views import Charge, Machine, Orphans

machines = typer.Typer(invoke_without_command=True)

Pool = Annotated[str, typer.Argument(metavar="POOL")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


@machines.callback()
def show(context: typer.Context, as_json: AsJson = False) -> None:
    """List the machines of ssh, aws and gcp pools, with what they cost and when they stop."""
    if context.invoked_subcommand:
        return
    with connected() as client:
        found = client.machines()
    if as_json:
        print_json(found)
    elif not found:
        say("No pool of kind ssh, aws or gcp has been applied.")
    else:
        heading = ["POOL", "KIND", "STATE", "TYPE", "ADDRESS", "AN HOUR", "STOPS IN", "LEASE", "HELD BY"]
        print_table(heading, map(_row, found))
        if remarks := [f"{machine.pool}: {remark}" for machine in found for remark in _remarks(machine)]:
            say("\n" + "\n".join(remarks))


@machines.command()
def stop(pool: Pool) -> None:
    """Stop a pool's VM now. It starts again when work needs it."""
    with connected() as client:
        client.stop_machine(pool)
        after = _follow(client, pool, None)
    say(f"{pool}: stopped" if after and after.state == "stopped" else f"{pool}: has no VM that is stopping")
    if after and after.billed_while_stopped:
        say(f"Still billed: {_charges(after.billed_while_stopped)}.")


@machines.command()
def reset(pool: Pool, yes: Yes = False) -> None:
    """Delete a pool's VM with its disk, and forget its failures. The pool makes another when work needs one."""
    with connected() as client:
        before = _of(client, pool)
        if before and before.id and not yes:
            lost = f", which alone has {listed(before.only_on_its_disk)}" if before.only_on_its_disk else ""
            _confirm(f"Delete {before.id} and its disk{lost}?")
        client.reset_machine(pool)
        _follow(client, pool, before.id if before else None)
    say(f"{pool}: {before.id} has been deleted" if before and before.id else f"{pool}: it had no VM")


@machines.command()
def orphans(
    remove: Annotated[bool, typer.Option("--remove", help="Remove them.")] = False,
    yes: Yes = False,
    home: Annotated[
        str | None, typer.Option(metavar="ID", help="A lost server's id. All that has its tag counts as an orphan.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List what this server has tagged at clouds and platforms, and no longer has any use for."""
    with connected() as client:
        with Progress() as progress:
            progress.hint("asking the providers")
            found = client.orphans(home=home)
        if not as_json:
            _print_orphans(found)
        if remove and found.orphans:
            if not yes:
                warning = " If that server still runs, it loses them." * bool(home)
                _confirm(f"Remove {counted(len(found.orphans), 'thing')} for good?{warning}")
            if not as_json:
                note("Removing them. A large machine takes minutes to go.")
            found = client.remove_orphans(found)
    if as_json:
        print_json(found)
    elif found.removed:
        say(f"Removed {listed([each.id for each in found.removed], 20)}.")
    elif found.orphans and not remove:
        say(f"\nTo remove them: stoker machines orphans --remove{f' --home {found.home}' * bool(home)}")
    if found.problems:
        fail("\n".join(found.problems))


def _print_orphans(found: "Orphans") -> None:
    if found.orphans:
        rows = [
            (it.provider, it.sort, it.id, it.place, it.state, it.detail, it.workload or it.pool, _dollars(it.price))
            for it in found.orphans
        ]
        print_table(["PROVIDER", "SORT", "ID", "PLACE", "STATE", "DETAIL", "MADE FOR", "AN HOUR"], rows)
    else:
        say(f"Home {found.home} has no orphans{' in the places that answered' * bool(found.problems)}.")
    for it in found.kept:
        about = ", ".join(filter(None, [it.state, it.detail]))
        say(f"Kept for {it.workload}, and may be billed: {it.provider} {it.sort} {it.id} ({about}).")
    for home, count in found.other_homes.items():
        say(f"Another server, of home {home}, has {counted(count, 'thing')} there. If it is lost, pass --home {home}.")


def _row(machine: "Machine") -> list[str | None]:
    price = _dollars(machine.price)
    if price:  # the pool's own may be in any currency
        price = "under " * machine.is_spot + price if machine.price_region else price.removeprefix("$")
    return [
        *(machine.pool + " (removed)" * machine.is_removed, machine.kind, machine.state),
        machine.type and machine.type + " (spot)" * machine.is_spot,
        machine.address,
        price,
        *(_from_now(machine.stops_at), _from_now(machine.lease_until), listed(machine.held_by)),
    ]


def _remarks(machine: "Machine") -> list[str]:
    found = [f"{machine.phase}." if machine.phase else "", machine.problem or ""]
    if machine.price is not None and not machine.price_region:
        found.append("the price, while it runs, is by the pool's `price`.")
    elif machine.price is not None:
        when = f"of {machine.priced_on}" if machine.priced_on else "and is not verified"
        found.append(f"the price, while it runs, is the list price in {machine.price_region} {when}.")
    if machine.billed_while_stopped:
        found.append(f"billed also while it is stopped: {_charges(machine.billed_while_stopped)}.")
    return list(filter(None, found))


def _charges(charges: list["Charge"]) -> str:
    return listed(
        [it.what + (f" (about ${it.price * HOURS_A_MONTH:.2f} a month)" if it.price else "") for it in charges]
    )


def _dollars(price: float | None) -> str | None:
    return None if price is None else f"${format_figure(price)}"


def _from_now(iso_time: str | None) -> str | None:
    return iso_time and roughly(datetime.fromisoformat(iso_time).timestamp() - time.time())


def roughly(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    if seconds < 60:
        return f"{max(seconds, 0):.0f} s"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def _of(client: "Client", pool: str) -> "Machine | None":
    return next((machine for machine in client.machines() if machine.pool == pool), None)


def _follow(client: "Client", pool: str, doomed: str | None) -> "Machine | None":
    """Until the provider says that it has been done."""
    with Progress() as progress:
        while (machine := _of(client, pool)) and machine.state in ("stopping", "deleting"):
            if doomed and machine.id != doomed:
                break
            if machine.problem:
                fail(f"{machine.problem} The server goes on trying.")
            progress.status(f"{pool}: {machine.state}")
            time.sleep(0.2)
        return machine


def _confirm(question: str) -> None:
    if not sys.stdin.isatty():
        fail(f"{question} There is no terminal to ask on, so pass --yes.")
    typer.confirm(question, abort=True, err=True)
