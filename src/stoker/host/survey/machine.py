"""All of `stoker doctor`'s readings and verdicts, put together."""

import asyncio
import os
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from stoker.core.doctor.computing import check_torch
from stoker.core.doctor.containers import check_engine
from stoker.core.doctor.hardware import check_cards, check_driver
from stoker.core.doctor.readings import Check, Nvml
from stoker.core.gpus.cards import visible_cards
from stoker.facts.cuda import last_days_of_support
from stoker.host.containers.errors import CARDS_FIX
from stoker.host.survey.driver import read_kernel, read_nvml
from stoker.host.survey.engine import read_engine
from stoker.host.survey.trials import try_torch

ROOT = Path("/")


@dataclass(frozen=True)
class Survey:
    nvml: Nvml
    checks: list[Check]


async def survey(python: str, today: date) -> Survey:
    engine = asyncio.create_task(read_engine(ROOT))
    nvml, setting = await read_nvml(), os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = [card for card in visible_cards(nvml.cards, setting) if card.index not in nvml.with_mig]
    trials = await try_torch(python, cards)
    checks = [
        *check_driver(nvml, read_kernel(ROOT), last_days_of_support(), today),
        *check_cards(nvml, setting),
        *check_engine(await engine, cards, CARDS_FIX),
        *check_torch(python, cards, trials),
    ]
    return Survey(nvml, checks)
