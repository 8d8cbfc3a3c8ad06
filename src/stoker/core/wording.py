"""Sentences, and the counts and lists inside them."""

import math
from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_figure(amount: float) -> str:
    """Of money or GPU-hours. A small one keeps two digits, so that only nothing looks like nothing."""
    places = 1 - math.floor(math.log10(amount)) if 0 < amount < 0.1 else 2
    whole, _, fraction = f"{amount:,.{places}f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def listed(names: Sequence[str], most: int = 5) -> str:
    shown = [*names[: most - 1], f"{len(names) - most + 1:,} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def capitalised(words: str) -> str:
    return words[0].upper() + words[1:]


def sentence(words: str) -> str:
    return f"{capitalised(words)}."


def one(machine: str) -> str:
    """A machine type with its article, by how its first letter is spoken."""
    return f"{'an' if machine.startswith(tuple('aefhilmnorsx')) else 'a'} {machine}"
