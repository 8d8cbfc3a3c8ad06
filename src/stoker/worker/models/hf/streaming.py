"""Makes a generator of transformers' generate(), which only ever calls back."""

import queue
import random
import threading
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

import torch

_CONTEXT_TOKENS = 5  # a token's text depends on those before it: whether it starts with a space, for one
_BROKEN = "\ufffd"  # what a part of a character is decoded as

Criterion = Callable[..., Any]


class _Abandoned(Exception):
    """Unwinds generate()."""


def texts(generate: Callable[[Criterion], object], tokenizer: Any, seed: int | None) -> Generator[str, None, None]:
    """Each new token's text, less any part of a character. `generate` is given a stopping criterion."""

    def decode(tokens: list[int]) -> str:
        return str(tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    def as_context(tokens: list[int]) -> tuple[list[int], int]:
        tokens = tokens[-_CONTEXT_TOKENS:]
        while (text := decode(tokens)).startswith(_BROKEN):
            del tokens[0]
        return tokens, len(text)

    window: list[int] | None = None
    shown = 0  # characters of the window's text
    with closing(_steps(generate, seed)) as steps:
        for latest in steps:
            if window is None:
                window, shown = as_context(latest[:-1])
            window.append(latest[-1])
            text = decode(window)
            new = text.rstrip(_BROKEN)[shown:]
            window, shown = (window, shown + len(new)) if text.endswith(_BROKEN) else as_context(window)
            yield new


def _steps(generate: Callable[[Criterion], object], seed: int | None) -> Generator[list[int], None, None]:
    """The last few tokens after each step. generate() runs on a thread, but only while this waits for it."""
    results: queue.SimpleQueue[list[int] | BaseException | None] = queue.SimpleQueue()
    goes_on: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def hand_over(input_ids: Any, *_: Any, **__: Any) -> Any:
        results.put(input_ids[0, -1 - _CONTEXT_TOKENS :].tolist())
        if not goes_on.get():
            raise _Abandoned
        return torch.zeros(1, dtype=torch.bool, device=input_ids.device)

    def run() -> None:
        try:
            if goes_on.get():
                generate(hand_over)
            results.put(None)
        except BaseException as error:
            results.put(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    seeds = None if seed is None else random.Random(seed)
    try:
        while True:
            if seeds:  # for each step, since other streams draw from the same generator in between
                torch.manual_seed(seeds.getrandbits(63))
            goes_on.put(True)
            result = results.get()
            if seeds:
                torch.seed()
            if isinstance(result, BaseException):
                raise result
            if result is None:
                return
            yield result
    finally:
        goes_on.put(False)
        thread.join()


def penalties(frequency: float, presence: float) -> Callable[[Any, Any], Any]:
    """OpenAI's, as a logits processor. They count only new tokens."""
    start: list[int] = []

    def penalise(input_ids: Any, scores: Any) -> Any:
        start[:] = start or [input_ids.shape[1]]
        new = input_ids[:, start[0] :]
        counts = torch.zeros_like(scores).scatter_add_(1, new, torch.ones_like(new, dtype=scores.dtype))
        return scores - frequency * counts - presence * counts.sign()

    return penalise
