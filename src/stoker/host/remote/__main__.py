"""The downloading process. It reads an `Order` from standard input and writes its reports, one to a line."""

import errno
import os
import sys
import tempfile
import threading
from typing import NoReturn

import msgspec

from stoker.host.remote.addresses import kind_of, shown
from stoker.host.remote.errors import Unreachable, failure
from stoker.host.remote.messages import Advanced, Failed, Finished, Order, Progress
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin
from stoker.worker import lifeline


def main() -> NoReturn:
    lifeline.hold(int(sys.argv[1]))
    reports, turn = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)  # SDKs print

    def send(report: Advanced | Finished | Failed) -> None:
        with turn:
            reports.write(msgspec.json.encode(report) + b"\n")
            reports.flush()

    order = msgspec.json.decode(sys.stdin.buffer.read(), type=Order)
    try:
        _put_google_key_in_a_file()
        send(Finished(_carry_out(order, lambda *numbers: send(Advanced(*numbers)))))
    except SpecError as error:
        send(_failed(error, error.__cause__))
    except Exception as error:
        is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        what = shown(order.address)
        full = SpecError(f"The disk filled up while {what} was downloaded. Make room, as with `stoker disk --prune`.")
        send(_failed(full if is_full else failure(what, error), error))
    os._exit(0)  # without waiting for other files' threads


def _carry_out(order: Order, progress: Progress) -> Pin:
    kind = kind_of(order.address, os.environ)
    if kind == "hf":
        from stoker.host.remote import hub

        return hub.carry_out(order, progress)
    from stoker.host.remote import download, sources

    return download.carry_out(order, sources.open_source(kind, order.address), progress)


def _put_google_key_in_a_file() -> None:
    """A secret holds the key itself, where Google's libraries want a path. The file has no name on any disk."""
    key = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS", "")
    if key.lstrip().startswith("{"):
        with tempfile.TemporaryFile(buffering=0) as file:
            file.write(key.encode())
            os.environ["GOOGLE_APPLICATION_CREDENTIALS"] = f"/dev/fd/{os.dup(file.fileno())}"


def _failed(error: SpecError, cause: BaseException | None) -> Failed:
    texts = (str(error), f"{type(cause).__name__}: {cause}" if cause else "")
    message, reason = (text.encode(errors="replace").decode() for text in texts)
    return Failed(message, reason, isinstance(error, Unreachable))


if __name__ == "__main__":
    main()
