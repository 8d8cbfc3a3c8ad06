"""What it means that torch did or did not compute."""

import re
from collections.abc import Iterator, Sequence

from packaging.version import InvalidVersion, Version

from stoker.core.compat.frameworks import torch_builds
from stoker.core.compat.judging import judge
from stoker.core.compat.model import Build
from stoker.core.doctor.readings import Check, Trial
from stoker.core.gpus.cards import Card
from stoker.core.gpus.suitability import target_of

_OTHER_BUILD = ""  # stands for a version that would work
_REBOOT = "Reboot. If it stays, see `sudo dmesg | grep -i nvrm`."
_BUSY = r"out of memory|OutOfMemory|ALLOC_FAILED|busy or unavailable"

# CUDA's errors, by their words or numbers. The first that matches is taken.
_CAUSES = [
    (
        r"no kernel image|invalid device function|ARCH_MISMATCH|Error 209\b",
        "it has no code for this card",
        _OTHER_BUILD,
    ),
    (
        r"driver on your system is too old|driver version is insufficient|newer (CUDA )?driver|Error 3[56]\b",
        "the driver is too old for its CUDA",
        _OTHER_BUILD,
    ),
    (r"unsupported toolchain|Error 222\b", "the driver is too old to compile its PTX", _OTHER_BUILD),
    (
        r"forward compatibility was attempted|Error 804\b",
        "it has loaded forward-compatibility libraries, which this card does not support",
        "Take cuda-compat off LD_LIBRARY_PATH. If the driver has just been upgraded, reboot.",
    ),
    (
        r"unsupported display driver|Error 803\b",
        "the libcuda that it has loaded does not match the kernel's driver",
        "Reboot after a driver upgrade, and take other copies of libcuda off LD_LIBRARY_PATH.",
    ),
    (
        r"system not yet initialized|Error 802\b",
        "the cards' NVSwitch fabric is not up",
        "Install and start nvidia-fabricmanager, in the driver's version.",
    ),
    (
        r"no NVIDIA driver|No CUDA GPUs|no CUDA-capable device|Error 100\b",
        "CUDA finds no card, although the driver lists it",
        "Install the driver's libcuda.so.1. In a container, add `compute` to NVIDIA_DRIVER_CAPABILITIES.",
    ),
    (
        r"unknown error|initialization (error|failed)|Error (3|999)\b",
        "CUDA could not start",
        "Run `sudo modprobe -r nvidia_uvm; sudo modprobe nvidia_uvm`, or reboot.",
    ),
    (r"ECC error|fallen off the bus", "the card has a hardware fault", _REBOOT),
]


def check_torch(python: str, cards: Sequence[Card], trials: Sequence[Trial]) -> Iterator[Check]:
    """There is a trial for each card, or one on the CPU if there is none."""
    first = trials[0]
    if first.stage == "absent":
        yield Check("torch", "note", f"{python} has no torch.", "To try another Python's, pass --python.")
    elif first.stage == "start":
        yield Check("torch", "error", f"{python} does not work as a Python: {_brief(first)}.", "Check --python.")
    elif all(trial.stage == "import" for trial in trials):
        fix = f"Install torch again. `{python} -c 'import torch'` shows the whole error."
        yield Check("torch", "error", f"torch can't be imported: {_brief(first)}.", fix)
    elif not cards and first.is_right:
        yield Check("torch", "ok", f"{_title(first)} computes on the CPU. There is no card to try.")
    elif not cards:
        message = f"{_title(first)} can't compute on the CPU: {_brief(first) or 'its answer is wrong'}."
        yield Check("torch", "error", message, "Install torch again.")
    else:
        yield from map(_on_a_card, cards, trials)


def _on_a_card(card: Card, trial: Trial) -> Check:
    where = f"card {card.index} ({card.name})"
    cannot = f"{_title(trial)} can't compute on {where}"
    if trial.version and not trial.cuda:
        built = "for AMD's cards" if trial.is_rocm else "without CUDA"
        return Check("torch", "error", f"{cannot}: it is built {built}.", _another_build(card, trial))
    if trial.is_right:
        return Check("torch", "ok", f"{_title(trial)} computes on {where}.")
    if trial.stage == "done":
        return Check("torch", "error", f"{_title(trial)} gives a wrong answer on {where}.", _REBOOT)
    if trial.is_timed_out:
        return Check("torch", "error", f"{cannot}: {_brief(trial)}.", _REBOOT)
    if re.search(_BUSY, trial.error):
        message = f"{_title(trial)} could not be tried on {where}, which other programs have taken."
        return Check("torch", "warning", message, "`nvidia-smi` lists them. Try again once there is room.")
    for sign, cause, fix in _CAUSES:
        if re.search(sign, trial.error):
            return Check("torch", "error", f"{cannot}: {cause}.", fix or _another_build(card, trial))
    return Check("torch", "error", f"{cannot}: {_brief(trial)}.", _another_build(card, trial))


def _another_build(card: Card, trial: Trial) -> str:
    """Where the facts don't explain the failure, any build that they know to work is named."""
    target = target_of(card)
    try:
        version = Version(trial.version)
    except InvalidVersion:
        version = Version("99")
    verdict = judge(torch_builds(version), target)
    if verdict.verdict != "fails" or not trial.cuda:
        verdict = judge([Build("torch", "torch", release=(version.major, version.minor), is_cpu=True)], target)
    return verdict.fix + _how_to_install(verdict.fix)


def _how_to_install(fix: str) -> str:
    """pip would keep the torch that is there, since the release that is named is often its own."""
    if not (named := re.search(r"`(torch==[^`]+)` from (?:PyTorch's (\w+)|the default) index", fix)):
        return ""
    index = f" --index-url https://download.pytorch.org/whl/{named[2]}" if named[2] else ""
    return f" With pip: pip install --force-reinstall '{named[1]}'{index}"


def _title(trial: Trial) -> str:
    return f"torch {trial.version}".strip() + f" (CUDA {trial.cuda})" * bool(trial.cuda)


def _brief(trial: Trial) -> str:
    return trial.error.strip().partition("\n")[0][:300].rstrip(".")
