"""Takes a new replica from its fork to a model that is ready on its device."""

import os
from contextlib import suppress

from . import bodies, cuda, fork_safety, memory, models, share
from .errors import CannotLoad
from .messages import BeReplica, Kernel, Ready
from .models.interface import Model
from .stopwatch import Stopwatch


def start(order: BeReplica, model: Model | None) -> tuple[Model, Ready]:
    """`model` is the template's, or None if there was no template."""
    stopwatch = Stopwatch()
    fork_safety.use_threads(order.threads)
    fork_safety.reseed()
    stopwatch.lap("threads")
    on_card = bool(order.cards) and not order.are_simulated
    if order.share:
        share.keep_to(order.share)
        stopwatch.lap("share")
    if model is None:
        model = models.load(order.source)
        stopwatch.lap("load")

    device, note = "cpu", None
    if on_card:
        model.open_card()
        stopwatch.lap("context")
        model.to("cuda:0")
        device, note = _confirm_on_card(model, order.card_required)
    else:
        model.to("cpu")
    stopwatch.lap("move")

    memory.keep_freed_memory()
    _give_way_to_the_gateway()
    kernel: Kernel = "stock" if on_card else model.use_kernel(order.kernel)
    stopwatch.lap("kernel")
    sample = model.sample() if order.is_first else None
    sample_json = None if sample is None else bodies.encode(sample).decode()
    return model, Ready(stopwatch.laps, device, kernel, note, model.batch, sample_json)


def _give_way_to_the_gateway() -> None:
    """The same share of the CPU, but being woken no longer interrupts the gateway halfway through its turn."""
    with suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _confirm_on_card(model: Model, required: bool) -> tuple[str, str | None]:
    on_card = model.is_on_card()
    if on_card or (on_card is None and cuda.has_context()):
        return "cuda", None
    if on_card is False:
        problem = "its weights are still in host memory"
    elif required or model.moves_itself:
        problem = "it has opened no CUDA context"
    else:
        return "cpu", "nothing of this model is on its card; set `gpu: 0` if it needs none"
    raise CannotLoad(
        f"The model was given a card, but {problem}. Move it in to(self, device), or set `gpu: 0` to use the CPU."
    )
