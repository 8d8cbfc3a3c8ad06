"""Has torch compute, in a process for each card: a CUDA error spoils all that follows it in its process."""

import asyncio
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stoker.core.diagnosis import describe_exit
from stoker.core.doctor.readings import Trial
from stoker.core.gpus.cards import Card
from stoker.host.survey.child import run_child
from stoker.spec.errors import SpecError

PATIENCE = 120.0  # a first import reads gigabytes, and the driver may have PTX to compile
_AT_ONCE = 4
_MARK = "stoker-trial "


def find_python(text: str) -> str:
    """From an interpreter's path or name, or an environment's folder. A link is kept: it marks the environment."""
    path = os.path.expanduser(text)
    if found := shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path):
        return os.path.abspath(found)
    raise SpecError(f"{text} is not a Python that can be run. Give an interpreter, or an environment's folder.")


async def try_torch(python: str, cards: Sequence[Card]) -> list[Trial]:
    """One for each card. With no card, one on the CPU."""
    source, free = Path(__file__).with_name("kernel_trial.py").read_text(), asyncio.Semaphore(_AT_ONCE)

    async def on(card: Card | None) -> Trial:
        command = [python, "-c", source, "cuda" if card else "cpu"]
        try:
            async with free:
                ending = await run_child(command, {"CUDA_VISIBLE_DEVICES": card.id if card else ""}, PATIENCE)
        except OSError as error:
            return Trial(error=error.strerror or "")
        news: dict[str, Any] = {"is_timed_out": ending.code is None}
        for line in (line for line in ending.lines if line.startswith(_MARK)):
            news |= json.loads(line.removeprefix(_MARK))
        if news.get("stage") not in ("done", "absent"):
            last = [line for line in ending.lines if line.strip() and not line.startswith(_MARK)][-1:]
            how = (
                f"it gave no answer in {PATIENCE:.0f} s" if ending.code is None else f"it {describe_exit(ending.code)}"
            )
            news.setdefault("error", ": ".join([how, *last]))
        return Trial(**news)

    return list(await asyncio.gather(*map(on, cards))) or [await on(None)]
