"""What a workload asks of the GPUs, and the cards that can be simulated."""

import re
from dataclasses import dataclass

from stoker.facts.cards import card_kinds
from stoker.spec.errors import Collector, SpecError, did_you_mean, shown
from stoker.spec.reading import shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.values import read_integer, read_list, read_text
from stoker.spec.units import parse_size

MOST_CARDS = 64

_FORMS = "auto, a number of cards (0 for the CPU), a share such as 2GiB, or a type such as L4 or A100:2"


@dataclass(frozen=True)
class GpuRequest:
    count: int | None = None  # whole cards
    memory: int | None = None  # a share of one card, in bytes; never set together with a count
    types: tuple[str, ...] = ()  # any of these, in upper case

    @property
    def is_auto(self) -> bool:
        return self.count is None and self.memory is None


def parse_gpu(value: object) -> GpuRequest:
    if isinstance(value, dict | list):
        return _read_keys({"type": value} if isinstance(value, list) else value)
    text = read_text(value).strip()
    if text.lower() == "auto":
        return GpuRequest()
    if re.fullmatch(r"[0-9]+", text):
        return GpuRequest(count=_read_count(text))
    if re.fullmatch(r"[0-9.,]+\s*[kmgt][a-z]*", text, re.IGNORECASE):
        return GpuRequest(memory=parse_size(text))
    count, kind = count_and_kind(text)
    if not re.match(r"[a-z][a-z _-]*[0-9]|titan", kind, re.IGNORECASE) or not _is_type(kind):
        hint = " Did you mean `0`?" if text.lower() in ("cpu", "none", "no", "false", "off") else ""
        raise SpecError(f"{shown(value)} is not {_FORMS}.{hint or did_you_mean(text, ['auto'])}")
    return GpuRequest(count=read_integer(count, 1, MOST_CARDS), types=(kind.upper(),))


def is_of_type(card_name: str, wanted: str) -> bool:
    """Each word that is wanted must be a whole word of the name, or several run together, as in RTX4090."""
    words, wanted_words = _words(card_name), _words(wanted)
    runs = {"".join(words[start:end]) for start in range(len(words)) for end in range(start + 1, len(words) + 1)}
    return bool(wanted_words) and (set(wanted_words) <= runs or "".join(wanted_words) in runs)


def parse_simulated(text: str) -> tuple[tuple[str, int], ...]:
    """The name and the bytes of each card."""
    cards: list[tuple[str, int]] = []
    for part in text.split(","):
        count, kind = count_and_kind(part.strip())
        cards += [_simulated_card(kind)] * read_integer(count, 1, MOST_CARDS)
        if len(cards) > MOST_CARDS:
            raise SpecError(f"At most {MOST_CARDS} cards can be simulated.")
    return tuple(cards)


def _simulated_card(kind: str) -> tuple[str, int]:
    if re.fullmatch(r"[0-9.]+\s*[kmgt][a-z]*", kind, re.IGNORECASE):
        return f"GPU {''.join(kind.split())}", parse_size(kind)
    sizes = {card.full_name: card.memory_bytes for card in card_kinds() if card.is_memory_reported}
    for name, size in sizes.items():
        if size and is_of_type(name, kind):
            return name, size
    known = [re.sub(r"NVIDIA|GeForce|Tesla| ", "", name) for name in sizes]
    raise SpecError(
        f"{shown(kind)} is not a card that can be simulated. Write 2xL4, or a size as in 2x8GiB. "
        f"The cards are {', '.join(known)}.{did_you_mean(kind, known)}"
    )


def count_and_kind(text: str) -> tuple[str, str]:
    """The count and the kind in 2xL4, L4:2 or L4."""
    if match := re.fullmatch(r"([0-9]+)\s*[xX*\u00d7](.+)", text):
        return match[1], match[2].strip()
    kind, colon, count = text.rpartition(":")
    return (count, kind.strip()) if colon and count.strip().isdigit() else ("1", text)


def _words(name: str) -> list[str]:
    words = re.findall(r"[a-z0-9]+", name.lower())
    return [re.sub(r"^([0-9]+)gi?b?$", r"\1gb", word) for word in words if word not in ("nvidia", "tesla")]


def _is_type(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9 _-]{0,63}", text) and _words(text))


def _read_type(value: object) -> str:
    text = read_text(value).strip()
    if not _is_type(text):
        raise SpecError(f"{shown(value)} is not a type of card. Write L4 or A100-80GB, or a list such as [L4, A10G].")
    return text.upper()


def _read_count(value: object) -> int:
    if re.fullmatch(r"[1-9][0-9]{3,5}", read_text(value)):
        raise SpecError(f"{value} is too many cards. For a share write {value}MiB, and for a type RTX{value}.")
    return read_integer(value, 0, MOST_CARDS)


def _read_keys(data: object) -> GpuRequest:
    found, entries = Collector(), GPU_KEYS.entries(data)
    values = GPU_KEYS.read(entries, found)
    count, memory, types = values.get("count"), values.get("memory"), values.get("type", ())
    if "count" in entries and "memory" in entries:
        found.add("`count` takes whole cards and `memory` a share of one. Keep one of the two.", "memory")
    if count == 0 and types:
        found.add("`count: 0` is the CPU, which has no `type`. Keep one of the two.", "type")
    found.raise_any()
    return GpuRequest(1 if types and count is None and memory is None else count, memory, types)


GPU_KEYS = Keys(
    "`gpu`",
    "memory: 2GiB",
    {
        "count": Key(_read_count, shapes.integer(0, MOST_CARDS), "Whole cards; 0 for the CPU."),
        "memory": Key(
            lambda value: parse_size(read_text(value)), shapes.SIZE, "A share of one card. Not together with `count`."
        ),
        "type": Key(
            lambda value: read_list(value, _read_type),
            shapes.ONE_OR_MORE,
            "The type of card, such as L4 or A100-80GB, or a list of those that will do.",
        ),
    },
    slips={"count": "num number cards gpus", "memory": "mem vram size", "type": "name model kind"},
)
