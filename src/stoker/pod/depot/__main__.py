"""The depot's program. For a test, its folder and a port on loopback may be given as arguments."""

import asyncio
import os
import signal
import socket
import sys
from pathlib import Path

from stoker.pod.depot.counter import Counter
from stoker.pod.depot.orders import BUDGET_VARIABLE, TOKEN_VARIABLE
from stoker.pod.depot.shelves import Shelves
from stoker.pod.kit import ROOT
from stoker.pod.listening import listen
from stoker.pod.wire import PORT


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # the next depot clears away what is unfinished
    if not (token := os.environ.pop(TOKEN_VARIABLE, "")):
        sys.exit(f"A depot needs a token, in {TOKEN_VARIABLE}.")
    os.environ["UV_COMPILE_BYTECODE"] = "1"  # or each pod would compile torch as it starts
    root = Path(sys.argv[1] if sys.argv[1:] else ROOT)
    shelves = Shelves(root, int(os.environ.get(BUDGET_VARIABLE, 0)) or None)
    try:
        shelves.open()
    except OSError as error:
        sys.exit(f"The depot can't use its volume: {error}. Check that the pool's `storage_class` honours fsGroup.")
    listener = socket.create_server(("127.0.0.1", int(sys.argv[2]))) if sys.argv[2:] else listen(PORT, backlog=1024)
    print(f"The depot listens on port {listener.getsockname()[1]}", flush=True)
    asyncio.run(Counter(shelves, token).serve(listener))


if __name__ == "__main__":
    main()
