"""Findings for pods that each have a node to go to, but not now or not all together."""

import math
from dataclasses import replace

from stoker.core.cluster.autoscaling import hidden_grower
from stoker.core.cluster.obstacles import AtLimit, Doubt, Down, Fit, Held, Verdict
from stoker.core.cluster.offers import Offer
from stoker.core.cluster.outlook import Outlook
from stoker.core.cluster.packing import how_many
from stoker.core.cluster.refusals import doubt_about, softened
from stoker.core.cluster.resources import is_gpu
from stoker.core.cluster.survey import Survey
from stoker.core.cluster.words import details, either, held_by, reason, where
from stoker.core.findings import Finding, Place, Rule, error, note, warning
from stoker.core.wording import counted, format_figure, listed, sentence

_USABLE_SHARE = 0.85  # of a new machine's CPUs and memory, after the system and DaemonSets


def busy(outlook: Outlook, subject: str) -> Finding:
    survey = _short_of_room(outlook)
    fits = [fit for fit in survey.now if fit.verdict is not Verdict.NEVER]
    obstacles = [(each, fit.nodes) for fit in fits for each in fit.obstacles]
    causes, fixes = [], ["Wait"]
    if held := _held(survey, [each for each, _ in obstacles if isinstance(each, Held)]):
        causes.append(f"The room is held by {held_by(held)}.")
        fixes.append("stop one of those")
    for kind, fix in ((Down, "bring a node back"), (AtLimit, "raise the NodePool's `limits`")):
        if found := next(((each, nodes) for each, nodes in obstacles if isinstance(each, kind)), None):
            causes.append(sentence(f"{where(found[1])}: {reason(*found)}"))
            fixes.append(fix)
    lack = f"{subject} can't start now." if _count(outlook) == 1 else f"{_needs(outlook)}, and there is no room now."
    if survey.ask.is_bound:
        causes.append("With a `nodeName` it won't wait, but fail.")
    finding = warning(Rule.BUSY, survey.pod.place, " ".join([lack, *causes]), f"{either([*fixes, 'add a node'])}.")
    return replace(softened(finding, growth_doubt(survey)), details=details(survey))


def scale_up(outlook: Outlook, subject: str) -> Finding | None:
    """None if no pool comes into it."""
    survey = _short_of_room(outlook)
    fits = [fit for fit in survey.offers if fit.verdict in (Verdict.SCALE_UP, Verdict.UNKNOWN)]
    if not fits:
        return None
    missing = max(_count(outlook) - outlook.most_now(), 1)
    fit = min(fits, key=lambda each: _cost(each, survey, missing))
    offer = fit.offer
    assert offer
    lack = f"{subject} needs a new node." if _count(outlook) == 1 else f"{_needs(outlook)}, and so new nodes."
    doubts = [each.reason for each in fit.obstacles if isinstance(each, Doubt)]
    message = f"{lack} Pool {offer.name} {'may' if doubts else 'can'} start {_machine(offer)}"
    message += f", but {listed(doubts)}." if doubts else "."
    fix = "Nothing needs to change. Allow some minutes for the start."
    return note(Rule.NEEDS_SCALE_UP, survey.pod.place, message, fix, details(survey))


def gang_too_large(outlook: Outlook, place: Place) -> Finding:
    survey = _short_of_room(outlook, is_ever=True)
    count = next(count for each, count in outlook.wanted if each is survey)
    most = Outlook([(survey, count)]).most_ever()
    if len(outlook.wanted) == 1:
        room = f"there is room for {most:,}"
    elif most < count:
        room = f"there is room for {most:,} of the {count:,} of one role"
    else:
        room = "they don't fit together on the nodes that they can use"
    message = f"{_needs(outlook)}, and even with nothing else running {room}. Those that start would wait for ever."
    finding = error(
        Rule.GANG_TOO_LARGE, place, message, f"Run fewer or smaller pods, or {_grow(survey)}.", details(survey)
    )
    doubts = (doubt_about(each.pod) or growth_doubt(each) for each in outlook.surveys)
    return softened(finding, next(filter(None, doubts), ""))


def too_many_replicas(outlook: Outlook, place: Place) -> Finding:
    survey, most = outlook.surveys[0], outlook.most_ever()
    message = (
        f"Even with nothing else running, only {most:,} of its {_count(outlook):,} replicas fit. The rest stay Pending."
    )
    finding = warning(Rule.TOO_MANY_REPLICAS, place, message, f"Run {most:,}, or {_grow(survey)}.", details(survey))
    return softened(finding, growth_doubt(survey))


def no_spare_gpu(with_one_more: Outlook, verdict: Verdict, place: Place) -> Finding:
    survey = with_one_more.surveys[0]
    held = _held(survey, []) if verdict is Verdict.BUSY else None
    others = f"the rest is held by {held_by(held)}" if held else "the other nodes are down"
    cause = others if verdict is Verdict.BUSY else "they fill every node that it can use"
    message = f"An update starts a new pod before an old one goes. There is room only for its own replicas: {cause}."
    fix = (
        "Let an old pod go first, with `type: Recreate` or with this in the Deployment's spec:\n"
        "strategy:\n  type: RollingUpdate\n  rollingUpdate: {maxSurge: 0, maxUnavailable: 1}"
    )
    finding = (error if verdict is Verdict.NEVER else warning)(
        Rule.NO_SPARE_GPU, place, f"{message} So it stalls.", fix
    )
    return softened(finding, doubt_about(survey.pod) or growth_doubt(survey))


def growth_doubt(survey: Survey) -> str:
    grower = None if survey.ask.is_bound else hidden_grower(survey.cluster)
    return f"But {grower} may add nodes, and how many can't be seen." if grower else ""


def _grow(survey: Survey) -> str:
    is_limited = any(fit.offer and fit.offer.limits and fit.verdict is not Verdict.NEVER for fit in survey.offers)
    return "raise the pool's limit" if is_limited else "add nodes"


def _count(outlook: Outlook) -> int:
    return sum(count for _, count in outlook.wanted)


def _needs(outlook: Outlook) -> str:
    gpus = sum(survey.pod.gpus * count for survey, count in outlook.wanted)
    return f"It needs {counted(_count(outlook), 'pod')} at once" + f", with {counted(gpus, 'GPU')} in all" * bool(gpus)


def _short_of_room(outlook: Outlook, is_ever: bool = False) -> Survey:
    """The first set that lacks room even alone, or else the largest."""
    for survey, count in outlook.wanted if len(outlook.wanted) > 1 else ():
        alone = Outlook([(survey, count)])
        if (alone.most_ever() if is_ever else alone.most_now()) < count:
            return survey
    return outlook.surveys[0]


def _held(survey: Survey, lacks: list[Held]) -> Held | None:
    """Who holds the resource that is short, on all the nodes that the pod could use. GPUs are told of first."""
    nodes = tuple(node for fit in survey.usable for node in fit.nodes)
    names = [each.resource for each in lacks] or list(survey.ask.needs)
    for resource in sorted(dict.fromkeys(names), key=lambda name: not is_gpu(name)):
        if holders := survey.holders(nodes, resource):
            return Held(resource, survey.ask.needs[resource], 0, holders)
    return None


def _cost(fit: Fit, survey: Survey, pods: int) -> tuple[float, ...]:
    offer, needs = fit.offer, survey.ask.needs
    assert offer
    share = _USABLE_SHARE if offer.pool else 1
    room = {name: there if is_gpu(name) else int(there * share) for name, there in offer.allocatable.items()}
    each = how_many(needs, room)
    price = offer.machine.price * math.ceil(pods / max(each, 1)) if offer.machine and offer.machine.price else math.inf
    return bool(offer.machine) and not survey.pod.gpus, len(fit.obstacles), not each, price


def _machine(offer: Offer) -> str:
    machine = offer.machine
    if not machine:
        return "one"
    price = f" for about ${format_figure(machine.price)} an hour on demand" if machine.price else ""
    return f"a {machine.name} ({machine.cards} x {machine.card.name}){price}"
