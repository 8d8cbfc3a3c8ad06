"""Bends good input a little. Input made from nothing seldom gets past a parser's first check."""

import copy
import itertools
import re

from hypothesis import note

ODD_WORDS = [
    *("", "0", "00", "-1", "1", "7", "24", "31", "60", "0.0001", "1e9", "1e999", "nan", "inf", "9" * 30, "9" * 5000),
    *("\u00b2", "\u0663", "\u0130", "\u017f", "\u212a", "\u00e9", "\U0001f600", "\u00a0", "\u2028", "\ufeff", "\u0085"),
    *("\0", "\x1c", "\t", "\r", "\n", "\r\n", " ", "..", "a" * 300, "{0}", "%s", "${", "$(", "{{", "://", "~x"),
    *"-_.,:;/\\*?#@$%&=+!|<>()[]{}'\"`~",
]
ODD_VALUES = [None, True, False, 0, 1, -1, 2, 0.5, 1e-9, 1e308, 65_536, 2**31, 2**63, 10**30, 10**400]
ODD_VALUES += [[], {}, [[]], [None], [{}], [""], {"": ""}, {"a": None}, "never", "auto"]
_WORD = re.compile(r"[A-Za-z]+|[0-9]+|.", re.DOTALL)


def bent_text(dice, samples, more=()):
    """A sample with a few words swapped, added, repeated or lost."""
    words = _WORD.findall(dice.choice(samples))
    for _ in range(dice.choice([1, 1, 2, 4])):
        at, other = dice.randrange(len(words) + 1), _WORD.findall(dice.choice(samples)) or [""]
        start = dice.randrange(len(other))
        odd, borrowed = dice.choice([*ODD_WORDS, *more]), other[start : start + dice.choice([1, 1, 3, 12])]
        words[at : at + dice.choice([0, 1, 1, 3])] = dice.choice([[odd], [odd], borrowed, borrowed, []])
    return "".join(words)


def bent_bytes(dice, sample):
    content = bytearray(sample)
    for _ in range(dice.choice([1, 1, 3])):
        at = dice.randrange(len(content) + 1)
        odd = [b"", b"\0", b"\xff\xff\xff\xff", b"\r\n", dice.randbytes(1), content[at : at + 9]]
        content[at : at + dice.choice([0, 1, 4, len(content)])] = dice.choice(odd)
    return bytes(content)


def spots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from spots(value[key])


def bent_data(dice, data):
    """A copy with a few values bent, swapped, moved or lost."""
    data = copy.deepcopy(data)
    for _ in range(dice.choice([1, 1, 2, 4])):
        if not (found := list(spots(data))):
            break
        (holder, key), (other, other_key) = dice.choice(found), dice.choice(found)
        roll, value = dice.random(), holder[key]
        if roll < 0.1:
            del holder[key]
        elif roll < 0.25 and isinstance(holder, dict) and isinstance(other, dict):
            holder[other_key] = copy.deepcopy(other[other_key])
        elif roll < 0.3 and isinstance(holder, dict):
            holder[bent_text(dice, [str(key)])] = holder.pop(key)
        elif roll < 0.7 and isinstance(value, str):
            holder[key] = bent_text(dice, [value])
        else:
            choices = [dice.choice(ODD_VALUES), dice.choice(ODD_VALUES), dice.choice(ODD_WORDS), other[other_key]]
            holder[key] = copy.deepcopy(dice.choice([*choices, [value]]))
    return data


def pieces(dice, content):
    """The bytes as a network may deliver them."""
    count = dice.choice([1, 2, 8, min(len(content), 2000)])
    cuts = sorted({0, len(content), *(dice.randrange(len(content) + 1) for _ in range(count))})
    return [content[start:end] for start, end in itertools.pairwise(cuts)]


def noted(value):
    """Shown if the test fails."""
    note(f"input: {value!r}")
    return value
