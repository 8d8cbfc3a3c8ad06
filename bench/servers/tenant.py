"""One of many models on a simulated card. Its costs are sleeps, and its answers say who gave them, and to what."""

import fcntl
import os
import time
from pathlib import Path


class Tenant:
    def to(self, device: str) -> None:
        self._sign_in(Path(os.environ["TENANT_LEDGER"]), int(os.environ["TENANT_MIB"]))
        time.sleep(float(os.environ["TENANT_MOVE_SECONDS"]))

    def predict(self, instances: list[int]) -> list[dict[str, object]]:
        time.sleep(float(os.environ["TENANT_PREDICT_SECONDS"]))
        return [{"model": os.environ["TENANT_NAME"], "id": instance} for instance in instances]

    def _sign_in(self, ledger: Path, mib: int) -> None:
        """Write down what a real card would now hold. As with a card's memory, a lock lasts as long as its process."""
        with open(ledger / "totals", "a") as totals:
            fcntl.flock(totals, fcntl.LOCK_EX)
            self._share = os.open(ledger / f"{os.getpid()}.{mib}.share", os.O_CREAT | os.O_WRONLY)
            fcntl.flock(self._share, fcntl.LOCK_EX)
            print(sum(map(_held_mib, ledger.glob("*.share"))), file=totals)


def _held_mib(share: Path) -> int:
    with open(share) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(share.name.split(".")[1])
    share.unlink()
    return 0
