"""What is right and wrong with the driver and the cards."""

from collections.abc import Iterator, Mapping
from datetime import date

from stoker.core.compat.drivers import branches_for
from stoker.core.doctor.readings import Check, Kernel, Nvml
from stoker.core.gpus.cards import Card, visible_cards
from stoker.core.wording import counted, listed
from stoker.facts.cuda import architectures
from stoker.facts.data import dotted, numbers

_NO_LIBRARY, _NOT_LOADED, _MISMATCH, _NO_PERMISSION = 12, 9, 18, 4  # NVML's errors
_INSTALL = "Install NVIDIA's driver from your distribution, as with `sudo ubuntu-drivers install`, and reboot."
_LOAD = "Run `sudo modprobe nvidia`. If that fails, install the driver for this kernel, and sign it for Secure Boot."
_FAULT = "See `nvidia-smi` and `sudo dmesg | grep -i nvrm`, and reboot."
_IN_A_CONTAINER = "In a container, start it with `--gpus all`."


def check_driver(nvml: Nvml, kernel: Kernel, last_days: Mapping[int, date], today: date) -> Iterator[Check]:
    """`last_days` are those of NVIDIA's support, by branch."""
    if nvml.version is None:
        yield _without_a_driver(nvml, kernel)
        return
    cuda = f", and pairs with CUDA {nvml.cuda}" if nvml.cuda else ""
    yield Check("driver", "ok", f"NVIDIA's driver {nvml.version} answers{cuda}.")
    yield from _support(nvml, last_days, today)
    for address, driver in kernel.on_the_bus:
        if driver in (None, "nouveau"):
            message = f"The driver has not taken the NVIDIA card at PCI address {address}."
            yield Check("card", "warning", message, "`sudo dmesg | grep -i nvrm` says why. It may need another branch.")


def check_cards(nvml: Nvml, setting: str | None) -> Iterator[Check]:
    """`setting` is CUDA_VISIBLE_DEVICES."""
    for index, error in nvml.unreadable:
        yield Check("card", "error", f"Card {index} does not answer: {error}.", _FAULT)
    if nvml.version and not (nvml.cards or nvml.unreadable):
        yield Check("card", "note", "The driver lists no card.")
    visible = visible_cards(nvml.cards, setting)
    for card in nvml.cards:
        capability = f", compute capability {dotted(card.capability)}" if card.capability else ""
        facts = f"Card {card.index}: {card}{capability}, {card.id}."
        if card not in visible:
            yield Check("card", "note", f"{facts} CUDA_VISIBLE_DEVICES hides it.", "To use it, unset that variable.")
        elif card.index in nvml.with_mig:
            fix = f"Run `sudo nvidia-smi -i {card.index} -mig 0`, or leave it out of the pool's `cards`."
            yield Check("card", "warning", f"{facts} It is split by MIG, which Stoker does not handle.", fix)
        else:
            yield Check("card", "ok", facts)
        yield from _age(card)
    if nvml.cards and not visible and setting not in ("", "-1"):
        message = f"CUDA_VISIBLE_DEVICES={setting} names none of the {counted(len(nvml.cards), 'card')}."
        yield Check("card", "error", message, "Unset it, or give indices or UUIDs from `nvidia-smi -L`.")


def _without_a_driver(nvml: Nvml, kernel: Kernel) -> Check:
    if nvml.code == _MISMATCH:
        module = f", {kernel.module}" if kernel.module else ""
        message = f"NVIDIA's libraries are of another version than its kernel module{module}."
        return Check("driver", "error", message, "Reboot, as after every driver upgrade.")
    if nvml.code == _NO_PERMISSION:
        fix = "Join the group that owns /dev/nvidia*, often `video`, and log in again."
        return Check("driver", "error", "This user may not use the NVIDIA driver.", fix)
    if nvml.code == _NOT_LOADED:
        message = "NVIDIA's libraries are installed, but its kernel module is not loaded, or has no card."
        fix = _LOAD if kernel.on_the_bus else f"{_LOAD} On a machine with no card, remove the libraries."
        return Check("driver", "error", message, fix)
    if nvml.code != _NO_LIBRARY:
        return Check("driver", "error", f"The NVIDIA driver does not work: {nvml.failure}.", _FAULT)
    if kernel.has_device:
        message = "NVIDIA's kernel module is loaded, but libnvidia-ml.so.1 is missing."
        fix = "Install the driver's libraries. In a container, add `utility` to NVIDIA_DRIVER_CAPABILITIES."
        return Check("driver", "error", message, fix)
    bound = {driver for _, driver in kernel.on_the_bus}
    there = f"The PCI bus has {counted(len(kernel.on_the_bus), 'NVIDIA card')}"
    if bound & {None, "nouveau"}:
        has = "the nouveau driver, which has no CUDA" if "nouveau" in bound else "no driver"
        return Check("driver", "error", f"{there}, with {has}.", _INSTALL)
    if "nvidia" in bound:
        message = f"{there}, but neither the driver's devices nor its libraries are in reach."
        return Check("driver", "warning", message, f"{_IN_A_CONTAINER} Otherwise install the driver's libraries.")
    if bound:
        return Check("driver", "note", f"{there}, set aside for {listed(sorted(map(str, bound)))}.")
    return Check("driver", "note", "This machine has no NVIDIA card or driver. Models run on the CPU.")


def _support(nvml: Nvml, last_days: Mapping[int, date], today: date) -> Iterator[Check]:
    branch = next(iter(numbers(nvml.version or "")), None)
    supported = sorted(each for each, last in last_days.items() if today <= last)
    if branch is None or branch in supported:
        return
    if last := last_days.get(branch):
        message = f"NVIDIA's support for branch {branch} ended in {last:%B %Y}."
    elif supported and branch < supported[0]:
        message = f"Branch {branch} is older than any that NVIDIA still supports."
    else:
        return  # a branch for desktops, or one that is newer than the table
    newest = min(filter(None, (branches_for(card.capability)[1] for card in nvml.cards)), default=None)
    fitting = [str(each) for each in supported if branch < each <= (newest or each)]
    fix = f"Move to branch {' or '.join(fitting)}." if fitting else "Move to a newer branch, if one knows your cards."
    yield Check("driver", "warning", f"{message} It gets no more security fixes.", fix)


def _age(card: Card) -> Iterator[Check]:
    life = architectures().get(card.capability or (0, 0))
    if life and life.last_cuda:
        message = (
            f"Card {card.index} is a {life.name} card, at the end of its life: CUDA {life.last_cuda} and driver branch "
            f"{life.last_branch} are the last that know it."
        )
        yield Check("card", "warning", message, f"Keep to those, and to builds for CUDA {life.last_cuda} or earlier.")
