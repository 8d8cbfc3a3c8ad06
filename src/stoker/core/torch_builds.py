"""Which builds of torch run on a driver and its cards. What is not known is never held against a build.

The tables are for PyTorch's own wheels for Linux on x86-64, which hold no PTX.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.version import Version

Pair = tuple[int, int]


@dataclass(frozen=True)
class Driver:
    version: str
    capabilities: tuple[Pair, ...]  # each card's compute capability


@dataclass(frozen=True)
class Build:
    cuda: Pair | None  # None for a CPU build
    cubins: tuple[int, ...] = ()  # 86 is compute capability 8.6; empty if unknown


# Any build of a major version of CUDA runs on that version's first driver.
_FIRST_DRIVER = {10: (410, 48), 11: (450, 80, 2), 12: (525, 60, 13), 13: (580,)}
_OLDEST_CARD = {11: (3, 5), 12: (5, 0), 13: (7, 5)}

_TO_HOPPER = (50, 60, 70, 75, 80, 86, 90)
_FROM_TURING = (75, 80, 86, 90, 100, 120)
_WHEELS: list[tuple[Pair, Pair, Build]] = [  # first release, last release, build; the newest CUDA comes first
    ((2, 15), (2, 16), Build((13, 2))),
    ((2, 12), (2, 14), Build((13, 2), _FROM_TURING)),
    ((2, 9), (2, 14), Build((13, 0), _FROM_TURING)),
    ((2, 11), (2, 11), Build((12, 8), _FROM_TURING)),
    ((2, 8), (2, 10), Build((12, 8), (70, *_FROM_TURING))),
    ((2, 7), (2, 7), Build((12, 8), _FROM_TURING)),
    ((2, 6), (2, 14), Build((12, 6), _TO_HOPPER)),
    ((2, 4), (2, 5), Build((12, 4), _TO_HOPPER)),
    ((2, 1), (2, 5), Build((12, 1), _TO_HOPPER)),
    ((2, 0), (2, 5), Build((11, 8), (37, *_TO_HOPPER))),
    ((1, 13), (2, 0), Build((11, 7), (37, 50, 60, 70, 75, 80, 86))),
]
_DEFAULT_CUDA: list[tuple[Pair, Pair, Pair]] = [  # of the wheel whose version has no label
    ((2, 15), (2, 16), (13, 2)),
    ((2, 11), (2, 14), (13, 0)),
    ((2, 8), (2, 10), (12, 8)),
    ((2, 7), (2, 7), (12, 6)),
    ((2, 5), (2, 6), (12, 4)),
    ((2, 1), (2, 4), (12, 1)),
    ((1, 13), (2, 0), (11, 7)),
]
_NEWEST_KNOWN = _DEFAULT_CUDA[0][1]


def expected_build(version: Version) -> Build | None:
    """What a wheel holds, going by its version alone. None if that doesn't say."""
    release = (version.major, version.minor)
    if version.local is None:
        if release > _NEWEST_KNOWN:  # it won't go back to an older CUDA
            return Build(_DEFAULT_CUDA[0][2])
        return next((_wheel(release, cuda) for first, last, cuda in _DEFAULT_CUDA if first <= release <= last), None)
    if version.local.split(".")[0] == "cpu":
        return Build(None)
    label = re.fullmatch(r"cu(\d+)(\d)", version.local)
    return _wheel(release, (int(label[1]), int(label[2]))) if label else None


def installed_build(version: Version, cuda: Pair | None) -> Build:
    """From what torch says of itself. Only PyTorch's own builds, which say `+cu126`, have known cubins."""
    expected = expected_build(version) if version.local else None
    return expected if expected and expected.cuda == cuda else Build(cuda)


def objection(build: Build | None, driver: Driver) -> str | None:
    """Why the build is known not to work, as the rest of a sentence."""
    if build is None:
        return None
    if build.cuda is None:
        return "is built without CUDA"
    major, minor = build.cuda
    if not _runs(driver, major):
        needed = ".".join(f"{part:02}" for part in _FIRST_DRIVER[major])
        return f"is built for CUDA {major}.{minor}, which needs driver {needed} or later, and this is {driver.version}"
    for card in driver.capabilities:
        if card < _OLDEST_CARD.get(major, (0, 0)) or not _has_code(build.cubins, card):
            return f"is built for CUDA {major}.{minor}, with no code for a card of compute capability {_dotted(card)}"
    return None


def suitable_labels(driver: Driver) -> list[str]:
    """Labels such as `cu126` under which some release suits, that with the newest release first."""
    return list(dict.fromkeys(label for _, label in _suitable(driver)))


def advice(driver: Driver) -> str:
    defaults = (last for _, last, _ in _DEFAULT_CUDA if not objection(expected_build(Version(_dotted(last))), driver))
    options = []
    if release := next(defaults, None):
        options.append(f"`torch=={_dotted(release)}.*` from the default index")
    if best := next(_suitable(driver), None):
        options.append(f"`torch=={_dotted(best[0])}.*` from PyTorch's {best[1]} index")
    if not options:
        return "Stoker knows of no build for this driver and all of these cards: update the driver, or set `gpu: 0`."
    return f"Put {' or '.join(options)} in `requirements`, or set `gpu: 0`."


def usable_cuda(driver: Driver) -> list[int]:
    """The major versions of CUDA that the driver runs and that can target every card."""
    oldest = min(driver.capabilities, default=(99, 0))
    return [major for major in _FIRST_DRIVER if _runs(driver, major) and oldest >= _OLDEST_CARD.get(major, (0, 0))]


def _suitable(driver: Driver) -> Iterator[tuple[Pair, str]]:
    for _, last, build in sorted(_WHEELS, key=lambda row: row[1], reverse=True):
        if build.cuda and not objection(build, driver) and (build.cubins or _is_safe_guess(build.cuda, driver)):
            yield last, f"cu{build.cuda[0]}{build.cuda[1]}"


def _is_safe_guess(cuda: Pair, driver: Driver) -> bool:
    """For releases whose cubins are unknown: earlier ones with the same CUDA suit."""
    return any(build.cuda == cuda and build.cubins and not objection(build, driver) for _, _, build in _WHEELS)


def _wheel(release: Pair, cuda: Pair) -> Build:
    known = (build for first, last, build in _WHEELS if first <= release <= last and build.cuda == cuda)
    # No toolkit before 12.8 can target Blackwell, so those of unknown cubins have at most these.
    return next(known, Build(cuda, (35, *_TO_HOPPER) if cuda < (12, 8) else ()))


def _runs(driver: Driver, cuda_major: int) -> bool:
    version = tuple(map(int, re.findall(r"\d+", driver.version)))
    return not version or version >= _FIRST_DRIVER.get(cuda_major, ())


def _has_code(cubins: tuple[int, ...], card: Pair) -> bool:
    if not cubins or card[0] > _FROM_TURING[-1] // 10:  # a card newer than these tables is unknown too
        return True
    return any(cubin // 10 == card[0] and cubin % 10 <= card[1] for cubin in cubins)


def _dotted(pair: Pair) -> str:
    return f"{pair[0]}.{pair[1]}"
