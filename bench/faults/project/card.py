"""What real cards would hold, without asking the server. Like a card's memory, a lock lasts as long as its process."""

import fcntl
import os
import time
from pathlib import Path


def sign_in():
    book, mib = Path(os.environ["BOOK"]), int(os.environ["MIB"])
    card = os.environ["CUDA_VISIBLE_DEVICES"]
    with open(book / "totals", "a") as totals:
        fcntl.flock(totals, fcntl.LOCK_EX)
        share = os.open(book / f"{card}.{os.environ['NAME']}.{time.time_ns()}.{mib}", os.O_CREAT | os.O_WRONLY)
        fcntl.flock(share, fcntl.LOCK_EX)
        held = [share.name for share in book.glob(f"{card}.*") if _is_held(share)]
        print(time.time_ns(), *held, file=totals)


def _is_held(share):
    with open(share) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    share.unlink()
    return False
