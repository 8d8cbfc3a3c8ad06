"""Models whose answers say who gave them, and to what."""

import os
import time

import card

VERSION = "the version that was applied"


class Single:
    def to(self, device):
        card.sign_in()

    def predict(self, instances):
        time.sleep(0.005)
        return [self._answer(token) for token in instances]

    def _answer(self, token):
        return {"name": os.environ["NAME"], "token": token, "version": VERSION, "secret": os.environ.get("PHRASE")}


class Batched(Single):
    batch = 8

    def stream(self, token):
        for _ in range(3):
            time.sleep(0.01)
            yield self._answer(token)
