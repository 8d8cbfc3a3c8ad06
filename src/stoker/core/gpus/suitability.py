"""Which of a pool's cards can run a payload, by the rules of `stoker compat`. Only a known failure counts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from stoker.core.compat.judging import judge
from stoker.core.compat.model import Target, Verdict
from stoker.core.compat.weights import Weights, judge_weights
from stoker.core.findings import Rule
from stoker.core.gpus.cards import Card
from stoker.core.gpus.misfit import OVERRIDE, Misfit
from stoker.core.models.payload import Payload, Program
from stoker.facts.cards import card_named
from stoker.spec.gpu import GpuRequest
from stoker.spec.units import format_size

_Objection = Callable[[Card], Verdict | None]
_OWN_PYTHON = "Name it in the endpoint's `requirements`, or install it beside Stoker, or set `gpu: 0`."


@dataclass(frozen=True)
class Sifting:
    usable: list[Card]
    left_out: tuple[tuple[str, str], ...]  # each other card's id, and why


class Unsuitable(Misfit):
    """The sort that can be overridden."""

    def __str__(self) -> str:
        return f"{self.cause} {self.fix} {OVERRIDE}"


def sift(cards: Sequence[Card], request: GpuRequest, payload: Payload) -> Sifting:
    """`cards` are enough for the request. Raises Unsuitable if a binding payload leaves too few of them."""
    usable, left_out, count = list(cards), dict[str, str](), request.count or 1
    for rule, setting, is_guess, objection in _concerns(request, payload):
        failures = {card.id: verdict for card in usable if (verdict := objection(card))}
        if not failures:
            continue
        if len(usable) - len(failures) >= count:
            usable = [card for card in usable if card.id not in failures]
            left_out |= {card: " ".join(verdict.reasons) for card, verdict in failures.items()}
        elif payload.is_binding and not is_guess:
            left = len(usable) - len(failures)
            reasons = [f"It asks for {count} cards, and can use only {left}."] if left else []
            reasons += [*left_out.values(), *(reason for each in failures.values() for reason in each.reasons)]
            best = max((card for card in usable if card.id in failures), key=partial(_merit, rule))
            raise Unsuitable(rule, " ".join(dict.fromkeys(reasons)), failures[best.id].fix, setting)
    return Sifting(usable, tuple(left_out.items()))


def target_of(card: Card) -> Target:
    """A simulated card has no driver, and the capability of its kind."""
    return _target(card.name, card.capability, card.driver, card.memory_bytes, card.is_arm)


@lru_cache(maxsize=256)  # each wake asks
def _target(
    name: str, capability: tuple[int, int] | None, driver: str | None, memory: int | None, is_arm: bool
) -> Target:
    return Target(card_named(name), capability, driver, memory, is_arm=is_arm)


def _concerns(request: GpuRequest, payload: Payload) -> Iterator[tuple[Rule, tuple[str, ...], bool, _Objection]]:
    for program in payload.programs:
        yield Rule.INCOMPATIBLE_BUILD, program.setting, program.is_guess, partial(_against_program, program)
    if weights := payload.weights:
        yield Rule.MODEL_TOO_LARGE, ("gpu",), False, partial(_against_weights, weights, payload.is_split, request)


def _against_program(program: Program, card: Card) -> Verdict | None:
    if card.is_simulated and program.is_installed:  # it computes on the CPU, which every build can
        return None
    first = None
    for builds in program.choices:
        if (verdict := judge(builds, target_of(card))).verdict != "fails":
            return None
        first = first or verdict
    if first and program.setting == ("model",):  # the file names no version that the fix could be taken to mean
        return replace(first, fix=f"{first.fix} {_OWN_PYTHON}")
    return first


def _against_weights(weights: Weights, is_split: bool, request: GpuRequest, card: Card) -> Verdict | None:
    count = (request.count or 1) if is_split else 1
    if weights.size_bytes > card.capacity * count:
        verdict = judge_weights(weights, target_of(card), count)
        how = "" if is_split else " Only `engine: vllm`, or code of your own, splits a model."
        return replace(verdict, fix=verdict.fix + how) if verdict.verdict == "fails" else None
    if request.memory and weights.size_bytes > request.memory and not (card.is_simulated or weights.doubt):
        sizes = f"take {format_size(weights.size_bytes)}, and its share is {format_size(request.memory)}"
        return Verdict("fails", (f"The weights of {weights.model} {sizes}.",), "Raise the share, or set `gpu: auto`.")
    return None


def _merit(rule: Rule, card: Card) -> tuple[int, ...]:
    """The fix is that for the card which is easiest to satisfy."""
    return (card.capacity,) if rule is Rule.MODEL_TOO_LARGE else target_of(card).capability or ()
