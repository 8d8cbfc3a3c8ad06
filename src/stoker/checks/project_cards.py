"""A project's workloads against cards, through the placement and admission code of `apply`."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import cached_property
from itertools import groupby

from stoker.checks.project_file import CheckedProject, cause_and_fix
from stoker.checks.project_lookups import ProjectLookups
from stoker.core.compat.model import Target
from stoker.core.compat.retirement import retirement
from stoker.core.findings import Finding, Rule, Severity, error, note
from stoker.core.gpus.cards import Card, require_cards
from stoker.core.gpus.footprint import Need, why_left_out
from stoker.core.gpus.layout import Layout
from stoker.core.gpus.misfit import Misfit
from stoker.core.gpus.supposed_cards import cards_like
from stoker.core.models.payload import Payload, payload_of_files
from stoker.core.room.admission import Demand, admit
from stoker.core.runs.ranks import specs_of
from stoker.core.runs.sweep import trials_at_once
from stoker.probes import payload as probes
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import Collector, Mistake, SpecError
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.runs.job import JobSpec
from stoker.spec.task import TaskSpec


@dataclass(frozen=True)
class Share:
    need: Need
    cards: float  # for each replica; a share is its part of the smallest card that it may be on


def check_cards(
    file: CheckedProject, today: date, targets: Sequence[Target], lookups: ProjectLookups
) -> tuple[dict[str, Share], dict[str, int], list[Finding]]:
    """Also gives the trials that each sweep may run at once, where the cards tell that."""
    site = _Site(file, targets, lookups)
    names = [name for name in file.specs if name not in file.faulty]
    findings = [finding for name in names for finding in site.place(name)]
    findings += [*site.check_pools(), *site.check_guarantees(today), *site.what_was_not_examined()]
    ends = [retirement(target.card, target.cloud, None, today) for target in targets]
    if site.shares and ends and all(ends) and (end := ends[0]):
        severity = Severity.ERROR if all(each and each.is_gone for each in ends) else Severity.WARNING
        findings.append(Finding(Rule.RETIRED, severity, file.place(min(site.shares), "gpu"), end.message, end.fix))
    return site.shares, site.trials, findings


class _Site:
    def __init__(self, file: CheckedProject, targets: Sequence[Target], lookups: ProjectLookups) -> None:
        self.shares: dict[str, Share] = {}
        self.trials: dict[str, int] = {}
        self._file, self._targets, self._lookups = file, targets, lookups
        self._simulated = Layout(declared=file.pools)
        self._counted = self._simulated  # the layout whose cards are known by number
        self._demands: list[Demand] = []
        self._unplaced: list[str] = []
        self._unread: dict[str, str] = {}  # the first workload of each SSH pool whose cards are not known

    def place(self, name: str) -> Iterator[Finding]:
        pool = self._file.pools.get(self._file.specs[name].pool)
        if isinstance(pool, RentedPoolSpec) and not pool.machine:  # none will do, and that has been said
            return
        if (task := self._file.tasks.get(name)) is None:
            yield from self._place(name, self._file.specs[name])
            return
        if self._is_in_a_cluster(task.pool):
            yield from self._check_together(name, task, ())
            return
        needs: list[Need | None] = []
        for rank, alike in groupby(specs_of(task)):
            needs += [(yield from self._place(name, rank.as_command()))] * len(list(alike))
            if needs[-1] is None and rank.gpu.count != 0:
                return
        yield from self._check_together(name, task, needs)

    def _check_together(self, name: str, task: TaskSpec, needs: Sequence[Need | None]) -> Iterator[Finding]:
        largest = max(specs_of(task), key=lambda rank: rank.gpu.count != 0).as_command()
        layout, is_counted = self._layout_for(largest)
        try:
            if is_counted and len(needs) > 1:
                from stoker.core.queue.allowances import require_possible  # much to import, and few files need it
                from stoker.core.queue.requests import Request

                require_possible(Request(name, "", tuple(needs), 0), layout.cards(), None)
        except SpecError as problem:
            cause, fix = cause_and_fix(Mistake((), str(problem)))
            yield error(Rule.GANG_TOO_LARGE, self._file.place(name, "distributed"), f"{name}: {cause}", fix)
        found = Collector()
        if isinstance(task, JobSpec) and task.sweep:
            with found.at(*self._file.paths[name], "sweep"):
                if is_counted or layout.real or all(rank.gpu.memory is None for rank in specs_of(task)):
                    self.trials[name] = trials_at_once(task, task.sweep, layout)
        yield from self._file.invalid(found.mistakes)

    def _place(self, name: str, spec: EndpointSpec) -> Generator[Finding, None, Need | None]:
        file = self._file
        layout, is_counted = self._layout_for(spec)
        if not is_counted and not layout.real:
            if self._simulated.is_unread(spec.pool):
                self._unread.setdefault(spec.pool, name)
            else:
                self._unplaced.append(name)
            layout = replace(layout, real=cards_like([Target()], spec.gpu))
        try:
            if not (cards := layout.cards_for(spec, file.pins[name])):
                if count := spec.gpu.count:  # a cluster places it
                    self.shares[name] = Share(Need(frozenset(), count=count), count)
                return None
            payload = self._payload(name, spec, cards, is_counted and layout.pools[spec.pool].kind == "local")
            need = layout.need(spec, file.pins[name], None, payload)
        except Misfit as misfit:
            yield error(misfit.rule, file.place(name, *misfit.setting), f"{name}: {misfit.cause}", misfit.fix)
            return None
        except SpecError as problem:
            key = "gpu" if spec.pool in layout.pools else "pool"
            yield from file.invalid([Mistake((*file.paths[name], key), str(problem))])
            return None
        assert need is not None
        smallest = min(card.memory_bytes or 0 for card in cards if card.id in need.cards)
        is_known = smallest and not spec.gpu.is_auto
        self.shares[name] = Share(need, need.memory / smallest if need.memory and is_known else need.count)
        if is_counted and name in file.endpoints:
            self._demands.append(Demand(name, "", spec, need))
        if why := why_left_out(need, cards):
            yield note(Rule.INCOMPATIBLE_BUILD, file.place(name), f"{name} {why}", "Stoker places it on the others.")
        return need

    def check_pools(self) -> list[Finding]:
        found, layout = Collector(), self._counted
        for name, pool in self._file.pools.items():
            with found.at("pools", name, "cards"):
                if pool.cards and layout.offered_to(name):
                    require_cards(layout.offered_to(name), pool.cards)
        return self._file.invalid(found.mistakes)

    def check_guarantees(self, today: date) -> Iterator[Finding]:
        now = datetime(today.year, today.month, today.day, tzinfo=UTC).timestamp()
        for name, refusal in admit(self._demands, self.shares, self._counted.cards(), {}, now)[1].items():
            cause, lower, fix = refusal.partition(" Lower ")
            yield error(Rule.TOO_MANY_REPLICAS, self._file.place(name, "gpu"), cause, (lower + fix).strip())

    def what_was_not_examined(self) -> Iterator[Finding]:
        yield from self._lookups.failures
        for pool, name in self._unread.items():
            message = f"The cards of pool {pool} were not read, so it is not known whether its workloads fit them."
            fix = "`stoker apply` reads them. To check now, name them with --gpu and --driver."
            yield note(Rule.NOT_EXAMINED, self._file.place(name, "pool"), message, fix)
        if self._unplaced:
            why = (
                "This machine's NVIDIA driver does not work"
                if self._here.driver_problem
                else "This machine has no card"
            )
            message = f"{why}, so it is not known whether the workloads fit the cards that they are meant for."
            fix = "Name those with --gpu and --driver, or run this check on their machine."
            yield note(Rule.NOT_EXAMINED, self._file.place(self._unplaced[0], "gpu"), message, fix)

    def _layout_for(self, spec: EndpointSpec) -> tuple[Layout, bool]:
        """And whether it has just so many cards, rather than as many of each kind as are asked for."""
        pool = self._simulated.pools.get(spec.pool)
        if pool is None or pool.simulate_gpus or spec.gpu.count == 0 or self._is_in_a_cluster(spec.pool):
            return self._simulated, True
        if isinstance(pool, RentedPoolSpec):
            return self._simulated, True
        if pool.kind == "local" and not self._targets and self._here.real:
            self._counted = self._here
            return self._here, True
        kinds = self._targets or [Target()] * bool(spec.gpu.types)
        return Layout(cards_like(kinds, spec.gpu), declared={spec.pool: PoolSpec()}), False

    def _is_in_a_cluster(self, pool: str) -> bool:
        """Or on a platform, which also does the placing."""
        return isinstance(self._file.pools.get(pool), KubernetesPoolSpec | PlatformPoolSpec)

    @cached_property
    def _here(self) -> Layout:
        from stoker.host.cards import BrokenDriver, find_cards

        try:
            return replace(self._simulated, real=find_cards())
        except BrokenDriver as problem:
            return replace(self._simulated, driver_problem=str(problem))

    def _payload(self, name: str, spec: EndpointSpec, cards: Sequence[Card], is_this_machine: bool) -> Payload:
        file = self._file
        is_podman = "podman" in (self._simulated.pools[spec.pool].container_engine or "")
        programs = probes.declared_programs(spec, file.folder, self._lookups.variables(name), is_podman)
        if is_this_machine and not all(card.is_simulated for card in cards):
            programs += probes.installed_programs(spec, file.folder, file.model_folder(name))
        known = payload_of_files(spec, file.pins[name])
        return replace(known, programs=programs, weights=self._lookups.weights(name) or known.weights, is_binding=True)
