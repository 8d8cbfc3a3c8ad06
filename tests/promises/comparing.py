"""What differs between two descriptions of the public interface, and whether that breaks anyone.

A description maps each subject, such as "command > apply > --prune", to its traits. A plain trait is something that
users may rely on, so it can never go. One that starts with "!" is a demand on users, so it can never come.
"""

import re

REQUIRED = "!required"
_BOUND = re.compile(r"!(min|max)=(.+)")


def to_text(description):
    return "".join(f"{' | '.join([subject, *sorted(traits)])}\n" for subject, traits in sorted(description.items()))


def from_text(text):
    return {subject: set(traits) for subject, *traits in (line.split(" | ") for line in text.splitlines())}


def breaks(promised, present):
    found = [f"{subject} is gone" for subject in promised.keys() - present.keys()]
    for subject, traits in present.items():
        if subject in promised:
            was = promised[subject]
            found += [f"{subject} has lost `{trait}`" for trait in was - traits if trait[0] != "!"]
            found += [f"{subject} now has `{trait}`" for trait in traits - was if _demands_more(trait, was)]
        elif REQUIRED in traits and subject.rpartition(" > ")[0] in promised:
            found.append(f"{subject} is new, and required")
    return sorted(found)


def differences(promised, present):
    return sorted(subject for subject in promised | present if promised.get(subject) != present.get(subject))


def _demands_more(trait, before):
    if new := _BOUND.fullmatch(trait):
        sign = 1 if new[1] == "min" else -1
        olds = [float(old[2]) for old in map(_BOUND.fullmatch, before) if old and old[1] == new[1]]
        return not any(sign * float(new[2]) <= sign * old for old in olds)
    return trait[0] == "!"
