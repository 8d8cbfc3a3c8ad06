"""Holds a card for a moment, and leaves its token as its output."""

import os
import time
from pathlib import Path

import card

token = os.environ["STOKER_PARAM_TOKEN"]
with open(Path(os.environ["BOOK"], "attempts"), "a") as attempts:
    print(os.environ["STOKER_RUN"], os.environ["STOKER_ATTEMPT"], file=attempts)
card.sign_in()
time.sleep(0.3)
Path(os.environ["STOKER_OUTPUT"], "token").write_text(token)
print(token)
