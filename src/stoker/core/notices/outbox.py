"""What waits for one webhook, and the next message that it makes."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain, zip_longest

from stoker.core.notices.markup import MOST_CHARACTERS, as_text, length
from stoker.core.wording import counted, listed
from stoker.spec.notify import NoticeKind

URGENT = "urgent"
_MOST_URGENT, _MOST_OF_A_KIND = 100, 20
_ROOM = MOST_CHARACTERS - 800  # the rest is for the heading, and for the counts of what is left out
_LATE_SECONDS = 120
_LONGEST_NAMES = 70
_TOPICS = {
    NoticeKind.BUDGET: ("budgets", "`stoker cost` shows them"),
    NoticeKind.FAILURE: ("failures", "See `stoker events`"),
    NoticeKind.IDLE: ("idle spend", "`stoker cost` names the largest"),
    NoticeKind.EXPIRY: ("coming expiry", "`stoker ls --json` has the times"),
}


@dataclass(frozen=True)
class Notice:
    kind: NoticeKind
    text: str  # from `as_text`, once it is in an outbox
    at: float
    about: str = ""  # the name that stands for it where there is no room for its text
    is_urgent: bool = False  # money is at stake, so it neither waits out a storm nor is summed up with one

    @property
    def lane(self) -> str:
        """A storm in one holds up no other."""
        return URGENT if self.is_urgent else self.kind


@dataclass(frozen=True)
class Outbox:
    notices: tuple[Notice, ...] = ()
    more: dict[NoticeKind, int] = field(default_factory=dict)  # those that came when it was full

    def __len__(self) -> int:
        return len(self.notices) + sum(self.more.values())

    @property
    def lanes(self) -> set[str]:
        return {notice.lane for notice in self.notices} | set(self.more)

    def has_room_for(self, notice: Notice) -> bool:
        most = _MOST_URGENT if notice.is_urgent else _MOST_OF_A_KIND
        return sum(each.lane == notice.lane for each in self.notices) < most

    def adding(self, notice: Notice) -> "Outbox":
        if self.has_room_for(notice):
            return Outbox((*self.notices, notice), self.more)
        return Outbox(self.notices, self.more | {notice.kind: self.more.get(notice.kind, 0) + 1})

    def without(self, sent: "Outbox") -> "Outbox":
        """What has come since `sent` was taken from it stays."""
        left = list(self.notices)
        for notice in sent.notices:
            left.remove(notice)
        return Outbox(tuple(left), dict(Counter(self.more) - Counter(sent.more)))


@dataclass(frozen=True)
class Message:
    heading: str
    lines: list[str]
    covers: Outbox


def next_message(outbox: Outbox, now: float) -> Message:
    """As many as fit, with the kinds in turn, and a count of the others. Urgent ones that don't fit go in the next."""
    numbered = list(enumerate(outbox.notices))
    urgent = [each for each in numbered if each[1].is_urgent]
    in_turn = zip_longest(*([each for each in numbered if each[1].lane == kind] for kind in NoticeKind))
    lines: dict[int, str] = {}
    room = _ROOM
    for at, notice in [*urgent, *filter(None, chain.from_iterable(in_turn))]:
        if (size := length(line := _line(notice, now)) + 2) <= room:
            lines[at], room = line, room - size
        elif notice.is_urgent:  # none may overtake it
            covers = Outbox(tuple(outbox.notices[at] for at in lines))
            return Message(_heading(covers), list(lines.values()), covers)
    left_out = [notice for at, notice in numbered if at not in lines]
    counts = (_count(kind, left_out, outbox.more.get(kind, 0)) for kind in NoticeKind)
    return Message(_heading(outbox), [*(lines[at] for at in sorted(lines)), *filter(None, counts)], outbox)


def _line(notice: Notice, now: float) -> str:
    is_late = now - notice.at > _LATE_SECONDS
    return f"({datetime.fromtimestamp(notice.at, UTC):%b %d %H:%M} UTC) {notice.text}" if is_late else notice.text


def _heading(outbox: Outbox) -> str:
    kinds = {notice.kind for notice in outbox.notices} | set(outbox.more)
    return f"{counted(len(outbox), 'notice')} about {listed([_TOPICS[kind][0] for kind in _TOPICS if kind in kinds])}"


def _count(kind: NoticeKind, left_out: list[Notice], more: int) -> str | None:
    own, (topic, where) = [notice for notice in left_out if notice.kind is kind], _TOPICS[kind]
    if not (own or more):
        return None
    names = list(dict.fromkeys(as_text(notice.about) for notice in own if notice.about))[:5]
    while length(", ".join(names)) > _LONGEST_NAMES:
        names.pop()
    such_as = f", among them {listed(names)}" if names else ""
    return f"And {len(own) + more:,} more about {topic}{such_as}. {where}."
