"""The waste of one endpoint, notebook, job or step, and the lines that would end it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stoker.core.cost.entries import Use
from stoker.core.cost.forecast import Tenancy
from stoker.core.cost.holders import Holder, held_replicas
from stoker.core.cost.proposals_history import QUARTER, History
from stoker.core.cost.waste_found import Finding, Time, Usage, as_written, keepers_beside
from stoker.core.gpus.cards import Card
from stoker.core.gpus.footprint import need_of
from stoker.core.gpus.shared_cards import suits
from stoker.core.wording import counted, listed
from stoker.spec.choices import Wake
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.gpu import GpuRequest
from stoker.spec.notebook import NotebookSpec
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.runs.job import JobSpec
from stoker.spec.units import format_duration, format_size

_SLEEPS = (120, 300, 600, 1800, 3600)
_AWAKE_FOR_EACH_START = 10  # times as long as the start takes
_NOTEBOOK_SLEEP = 900
_UNUSED = 0.01  # a card that is busy for less of the time has not been computed on
_LEAST_UNUSED_SECONDS = 600  # a shorter run may still be reading its data
_MANY_STARTS = 5
_STEADY = 0.8  # of the time that it is awake


def of_workload(
    holder: Holder, usage: Usage, tenancy: Tenancy, cards: Sequence[Card], history: History | None
) -> Iterator[Finding]:
    case, spec = _Case(holder, usage, tenancy), holder.spec
    if not holder.cards and not (isinstance(tenancy.pool, PlatformPoolSpec) and not usage.held.seconds):
        return  # it has given up its cards since
    if isinstance(spec, JobSpec):
        yield from _unused_cards(case, spec)
    elif isinstance(spec, NotebookSpec):
        yield from _idle_notebook(case, spec)
    else:
        idle = list(_idle_endpoint(case, spec, history))
        yield from idle
        yield from _whole_card(case, spec, cards, usage[Use.BUSY] + (Time() if idle else usage[Use.IDLE]))
        yield from _starts(case, spec)


@dataclass(frozen=True)
class _Case:
    holder: Holder
    usage: Usage
    tenancy: Tenancy

    @property
    def idle_part(self) -> str:
        return f"{math.floor(100 * self.usage[Use.IDLE].size / (self.usage.held.size or 1))}% of the time"

    def found(self, what: str, time: Time, fix: str, lines: Sequence[str] = (), stops: bool = False) -> Finding:
        holder = self.holder
        fix = f"Set this under {holder.path}. {fix}" if lines else fix
        return Finding(f"{holder.label} {what}", time, holder.spec.pool, holder.name, fix, lines, holder.path, stops)

    def freeing(self, what: str, time: Time, effect: str, lines: Sequence[str]) -> Finding:
        """For lines with which it lets go of all that it holds."""
        pool, stops = self.tenancy.pool, False
        if isinstance(pool, PlatformPoolSpec):
            bill, stops = "Its machine stops with it.", True
        elif isinstance(pool, KubernetesPoolSpec):
            bill = "The bill stops only if the cluster then removes the node."
        elif not isinstance(pool, RentedPoolSpec):
            bill = "That frees the card for other work, and it costs the same."
        elif pool.stop_after == math.inf:
            bill = "The machine still runs, since its pool has `stop_after: never`."
        elif keepers := keepers_beside(self.holder, self.tenancy):
            bill = f"The machine still runs, for {listed(keepers)}."
        else:
            bill, stops = f"The machine stops {format_duration(pool.stop_after)} after its last work.", True
        return self.found(what, time, f"{effect} {bill}", lines, stops)

    def without_cards(self, what: str) -> Finding:
        pool, stops = self.tenancy.pool, False
        if isinstance(pool, RentedPoolSpec) or (isinstance(pool, PlatformPoolSpec) and getattr(pool, "machine", None)):
            bill = "The pool's machine costs the same, so to pay less give it another `pool` too."
        elif isinstance(pool, PlatformPoolSpec):
            bill, stops = "It then gets a machine without cards.", True
        else:
            bill = "That frees the card for other work, and stops no bill by itself."
        fix = f"If it was meant to use the GPU, check its code. {bill}"
        if self.holder.is_command:
            fix = f"Run it without `--gpu`. {fix.replace('`pool`', '`--pool`')}"
        return self.found(what, self.usage[Use.IDLE], fix, [] if self.holder.is_command else ["gpu: 0"], stops)

    def never_computed(self) -> bool:
        is_long_enough = self.usage[Use.IDLE].seconds >= _LEAST_UNUSED_SECONDS * self.holder.cards > 0
        return is_long_enough and self.usage[Use.BUSY].seconds < _UNUSED * self.usage.held.seconds


def _sleep_for(case: _Case) -> float:
    """Idleness and starts both lead to this one value, so that no advice undoes another."""
    start = case.holder.cold_start_seconds
    if isinstance(case.tenancy.pool, PlatformPoolSpec):
        start = max(start or math.inf, 60)
    elif case.tenancy.pool.kind not in ("local", "ssh"):
        start = max(start or 60, 30)  # a machine or a node may have to start too
    return next((each for each in _SLEEPS if each >= _AWAKE_FOR_EACH_START * (start or 0)), _SLEEPS[-1])


def _idle_endpoint(case: _Case, spec: EndpointSpec, history: History | None) -> Iterator[Finding]:
    idle, sleep, least = case.usage[Use.IDLE], _sleep_for(case), spec.replicas.min
    is_by_schedule = spec.schedule is not None and spec.sleep_after is None
    waits = math.inf if is_by_schedule else spec.sleep_after or spec.usual_sleep_after
    if not least and (waits <= sleep or case.usage[Use.STARTING].size > idle.size):
        return
    if least:
        why = f"with {counted(least, 'replica')} kept running"
    elif is_by_schedule:
        why = "kept running by its schedule"
    else:
        why = "and never sleeps" if waits == math.inf else f"and sleeps only after {format_duration(waits)}"
    what = f"was idle for {case.idle_part}, {why}."
    if history and _is_steady(spec, history, sleep):
        if least > 1:
            yield case.found(
                what, idle * (1 - 1 / least), "Further replicas then start under load.", [_replicas(spec, 1)]
            )
        else:
            yield case.found(
                f"was idle between requests for {case.idle_part}.",
                idle,
                "No line ends this: its requests come too steadily for it to sleep.",
            )
        return
    lines = [_replicas(spec, 0)] * bool(least) + [f"sleep_after: {as_written(sleep)}"] * (waits > sleep)
    start = case.holder.cold_start_seconds
    wait = f" (its last cold start took {format_duration(start)})" if start else ""
    yield case.freeing(what, idle, f"It then sleeps when idle, and the next request waits for it to wake{wait}.", lines)


def _is_steady(spec: EndpointSpec, history: History, sleep: float) -> bool:
    """Whether requests would keep it awake for nearly all the time that it is now."""
    is_held = held_replicas(spec) or (spec.sleep_after or 0) > QUARTER
    awake = history.inside(spec.schedule) if is_held else history.used
    if not awake or (awake & history.used).bit_count() < _STEADY * awake.bit_count() or history.days_seen < 1:
        return False
    return (awake & history.with_at_least(math.ceil(2 * QUARTER / sleep))).bit_count() >= _STEADY * awake.bit_count()


def _replicas(spec: EndpointSpec, least: int) -> str:
    target = f", target: {spec.replicas.target}" if spec.replicas.target else ""
    return f"replicas: {{min: {least}, max: {spec.replicas.max}{target}}}"


def _whole_card(case: _Case, spec: EndpointSpec, cards: Sequence[Card], time: Time) -> Iterator[Finding]:
    """An engine fills what it is given, and in a cluster only Python models share."""
    peak, is_in_a_cluster = case.holder.peak_bytes, isinstance(case.tenancy.pool, KubernetesPoolSpec)
    fitting = [card for card in cards if card.memory_bytes and suits(card, spec.gpu.types)]
    if spec.gpu.count != 1 or not peak or not fitting or spec.engine or (is_in_a_cluster and spec.is_server):
        return
    gib = math.ceil((need_of(GpuRequest(), fitting, 0, peak).memory or 0) / 2**30)
    if (part := gib * 2**30 / min(card.capacity for card in fitting)) <= 0.5:
        types = f", type: [{', '.join(spec.gpu.types)}]" if spec.gpu.types else ""
        what = f"holds a whole card, and has used at most {format_size(peak)} of it."
        fix = "Other models then fit beside it. The card costs the same."
        yield case.found(what, time * (1 - part), fix, [f"gpu: {{memory: {gib}GiB{types}}}"])


def _starts(case: _Case, spec: EndpointSpec) -> Iterator[Finding]:
    starting, start = case.usage[Use.STARTING], case.holder.cold_start_seconds
    is_repeated = start and starting.seconds >= _MANY_STARTS * start * case.holder.cards * spec.replicas.max > 0
    if not is_repeated or 2 * starting.size < case.usage.held.size or held_replicas(spec):
        return
    what = f"spent {math.floor(100 * starting.size / case.usage.held.size)}% of its time starting, again and again."
    if spec.wake is Wake.SPAWN and not spec.is_server and case.tenancy.pool.kind == "local":
        yield case.found(
            what, starting, "It then wakes from a copy in host memory, without loading again.", ["wake: fork"]
        )
    elif (spec.sleep_after or spec.usual_sleep_after) < (sleep := _sleep_for(case)):
        fix = "Fewer requests then wait for a start. It is idle for longer instead, so this may not cost less."
        yield case.found(what, starting, fix, [f"sleep_after: {as_written(sleep)}"])


def _idle_notebook(case: _Case, spec: NotebookSpec) -> Iterator[Finding]:
    if held_replicas(spec) or (spec.sleep_after or spec.usual_sleep_after) > _NOTEBOOK_SLEEP:
        effect = "It then sleeps when nobody works in it, which keeps its files but not its kernels' variables."
        line = f"sleep_after: {as_written(_NOTEBOOK_SLEEP)}"
        yield case.freeing(f"was idle for {case.idle_part} that it was open.", case.usage[Use.IDLE], effect, [line])
    elif case.never_computed():
        yield case.without_cards("was open and hardly ever used its GPU.")


def _unused_cards(case: _Case, spec: JobSpec) -> Iterator[Finding]:
    idle = case.usage[Use.IDLE]
    if case.never_computed() and not spec.distributed:
        yield case.without_cards("held a GPU and hardly ever used it.")
    elif idle.seconds >= max(_LEAST_UNUSED_SECONDS * case.holder.cards, case.usage.held.seconds / 2):
        fix = f"No line ends this. Move what {case.holder.path} does on the CPU to a pipeline step with no `gpu`."
        if case.holder.is_command:
            fix = "Move what it does on the CPU to a command of its own, with no `--gpu`."
        yield case.found(f"left its cards unused for {case.idle_part}.", idle, fix)
