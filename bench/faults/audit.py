"""What must be true once the faults are over. Each check raises Failure."""

import signal
from collections import Counter
from contextlib import suppress
from datetime import datetime

import psutil

from bench.faults import answers
from bench.faults.engine import Engine
from bench.faults.owner import Owner
from bench.faults.rig import Rig, wait_for
from bench.results import Failure


def check_runs(rig: Rig, owner: Owner, full_disks: list[tuple[float, float]]) -> None:
    wait_for("the runs to end", lambda: not rig.client.runs(unfinished=True))
    for number, token in owner.runs.items():
        run, output = rig.client.run(number), rig.folder / "outputs" / str(number)
        if run.parameters["token"] != token:
            raise Failure(f"{run.label} was submitted with {token}, and has {run.parameters}")
        if run.state == "succeeded":
            rig.client.fetch(number, output)
            if [file.read_text() for file in output.iterdir()] != [token]:
                raise Failure(f"{run.label} has lost its output")
            continue
        began, ended = (datetime.fromisoformat(time or "").timestamp() for time in (run.created_at, run.ended_at))
        if not any(began <= until + 1 and since - 1 <= ended for since, until in full_disks):
            raise Failure(f"{run.label} has {run.state} with room on the disk: {run.detail}")
    attempts = rig.book / "attempts"
    started = Counter(line.split()[0] for line in attempts.read_text().splitlines()) if attempts.exists() else {}
    if twice := [run for run, count in started.items() if count > rig.client.run(run).attempts]:
        raise Failure(f"runs {twice} were started more often than the server says")


def check_endpoints(rig: Rig, owner: Owner) -> None:
    for name, (number, version) in owner.revisions.items():
        _answer(rig, name)
        wait_for(f"{name} to settle", lambda name=name: rig.client.workload(name).is_settled)  # type: ignore[misc]
        revisions = {each.number: each for each in rig.client.revisions(name)}
        if number not in revisions or version not in (None, revisions[number].spec["env"]["VERSION"]):
            raise Failure(f"{name} has lost revision {number}")
        newest, serving = revisions[max(revisions)], revisions[rig.client.workload(name).revision or 0]
        if newest.status not in ("serving", "failed") or serving.status != "serving":
            raise Failure(f"{name}'s stored revisions are behind: {newest}, {serving}")
        if (answer := _answer(rig, name))["version"] != serving.spec["env"]["VERSION"]:
            raise Failure(f"{name} answers {answer}, but its revision is {serving}")


def check_secrets(rig: Rig, owner: Owner) -> None:
    if lost := owner.secrets - {secret.name for secret in rig.client.secrets()}:
        raise Failure(f"secrets are lost: {lost}")
    rig.client.restart("single")
    wait_for("the restart", lambda: rig.client.workload("single").is_settled)
    if (phrase := _answer(rig, "single")["secret"]) not in owner.phrases:
        raise Failure(f"the secret is {phrase}, and was set to {owner.phrases}")


def check_reservations(rig: Rig) -> None:
    for card in rig.client.gpus():
        if max(card.reserved_bytes, sum(each.memory_bytes for each in card.reservations)) > (card.memory_bytes or 0):
            raise Failure(f"a card is over-reserved: {card}")


def check_book(book: str, card_mib: float, cuts: list[tuple[float, float]]) -> None:
    """Each line has a time, and the shares that processes held on one card as one more came.

    No container can be stopped while its engine is cut off. A real card then shows its memory as another program's,
    which a simulated one can't, so such a container is not counted.
    """
    for line in book.splitlines():
        now, *shares = line.split()
        held = 0
        for _, name, born, mib in (share.split(".") for share in shares):
            is_out_of_reach = any(since < int(now) / 1e9 and int(born) / 1e9 < until for since, until in cuts)
            held += 0 if name == "container" and is_out_of_reach else int(mib)
        if held > card_mib:
            raise Failure(f"a card held {held} MiB: {line}")


def check_leftovers(rig: Rig, owner: Owner, engine: Engine | None, sockets_at_first: int) -> None:
    """With its endpoints removed the server owns only bases, and once it has stopped, nothing."""

    def left() -> list[str]:
        found = [f"container {each}" for each in engine.containers()] if engine else []
        found += [f"socket {file}" for top in (rig.home, rig.temporary) for file in top.rglob("*") if file.is_socket()]
        bases = 0
        for process in rig.processes():
            with suppress(psutil.NoSuchProcess):
                if process.ppid() == rig.process.pid and process.pid in known_bases and process.status() != "zombie":
                    bases += 1
                else:
                    found.append(f"process {process.pid} {process.name()} {process.status()}")
        if rig.process.poll() is None:
            found += [f"reservation {each}" for card in rig.client.gpus() for each in card.reservations]
            if (extra := count_sockets(rig) - sockets_at_first - bases) > 0:
                found.append(f"{extra} sockets in the server")
        return found

    def wait_until_clean(when: str) -> None:
        try:
            wait_for("nothing to be left", lambda: not left(), rig.patience)
        except Failure:
            raise Failure(f"left {when}: {left()}") from None

    known_bases = {each.pids.get("base") for each in rig.client.workloads()}
    for name in owner.endpoints:
        rig.client.remove(name)
    wait_until_clean("with no endpoints")
    rig.stop(signal.SIGINT)
    wait_until_clean("after the server")


def check_log(rig: Rig) -> None:
    if "Traceback" in (log := rig.log.read_text()):
        raise Failure(f"the server printed {log[log.index('Traceback') :][:3000]}")


def count_sockets(rig: Rig) -> int:
    return len(psutil.Process(rig.process.pid).net_connections("all"))


def _answer(rig: Rig, name: str) -> dict[str, str]:
    return wait_for(f"{name} to serve again", lambda: answers.ask(rig, name, "predict", ["at the end"])[1])[0]
