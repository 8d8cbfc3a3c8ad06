"""The Python models of the shared server. Gates and traces are files in the folder that GATES names."""

import asyncio
import base64
import itertools
import os
import time
from pathlib import Path

GATES = Path(os.environ["GATES"])


def wait_at(gate):
    (GATES / f"{gate}.reached").touch()
    while not (GATES / f"{gate}.open").exists():
        time.sleep(0.005)


def echo(instances, fail=None, **parameters):
    if fail:
        raise {"input": ValueError, "model": RuntimeError}[fail]("no good")
    return [{"got": instance, **parameters} for instance in instances] if parameters else instances


class Arrays:
    batch = 4

    def load(self):
        import numpy

        self.numpy = numpy

    def predict(self, instances):
        if isinstance(instances[0], str):
            return self.numpy.float32([[3, 4, 0] if text == "long" else [0.6, 0, 0.8] for text in instances])
        return self.numpy.float16(instances) * 2


class Talker:
    """Says the words of its prompt. Those that start with a slash are orders."""

    def stream(self, instance, temperature=None):
        text = instance if isinstance(instance, str) else " ".join(f"{m['role']}: {m['content']}" for m in instance)
        for word in text.split():
            order, _, name = word.partition("=")
            if order == "/wait":
                wait_at(name)
            elif order == "/count":
                yield from self._count(name)
            elif order == "/think":
                yield from [""] * 100
            elif order == "/number":
                yield 1
            elif order == "/refuse":
                raise ValueError("no good")
            elif order == "/fail":
                raise RuntimeError("it broke")
            elif order == "/exit":
                os._exit(3)
            else:
                yield f"{temperature if order == '/temperature' else word} "

    def _count(self, name):
        with open(GATES / name, "ab", buffering=0) as trace:
            try:
                for _ in itertools.count():
                    trace.write(b".")
                    yield "x" * (65536 if "large" in name else 1) if "silent" not in name else ""
            finally:
                (GATES / f"{name}.ended").touch()


class Crowd(Talker):
    batch = 2


class Later:
    async def stream(self, instance):
        try:
            for number in range(instance):
                await asyncio.sleep(0)
                yield {"number": number}
        finally:
            (GATES / f"later-{instance}.ended").touch()


def listen(instances, language="none"):
    return [f"{language}: {base64.b64decode(instance['b64']).hex()}" for instance in instances]


def subtitle(instances, task="transcribe", return_timestamps=False, prompt="0"):
    times = [(float(prompt), 1.5), (None, 3661.25), (3662, None)]
    chunks = [
        {"text": text, "timestamp": time} for text, time in zip([task, " a --> <b>\n\n&", "c"], times, strict=True)
    ]
    return [{"text": task, "chunks": chunks if return_timestamps else []}]


def shout(instances):
    return [text.upper() for text in instances]
