"""A real Docker, which the server reaches only through a relay that can be cut."""

import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path


class Engine:
    def __init__(self, address: str, image: str, folder: Path) -> None:
        self.image = image
        self.relay = folder / "engine.sock"
        self._address = address
        self._folder = folder
        self._sockets: set[socket.socket] = set()

    def connect(self) -> None:
        if not self.relay.exists():
            listener = socket.socket(socket.AF_UNIX)
            listener.bind(str(self.relay))
            listener.listen()
            self._sockets.add(listener)
            threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def cut(self) -> None:
        self.relay.unlink(missing_ok=True)
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def containers(self, *, running: bool = False) -> list[str]:
        """This run's own, which alone mount its book."""
        return self.docker("ps", "--quiet", f"--all={not running}", f"--filter=volume={self._folder}/book").split()

    def docker(self, *arguments: str, check: bool = True) -> str:
        command = ["docker", "--host", self._address, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=check).stdout

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError), listener:
            while True:
                threading.Thread(target=self._relay, args=[listener.accept()[0]], daemon=True).start()

    def _relay(self, caller: socket.socket) -> None:
        with suppress(OSError), caller, socket.socket(socket.AF_UNIX) as engine:
            self._sockets |= {caller, engine}
            engine.connect(self._address.removeprefix("unix://"))
            back = threading.Thread(target=_copy, args=[engine, caller], daemon=True)
            back.start()
            _copy(caller, engine)
            back.join()
        self._sockets -= {caller, engine}


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
