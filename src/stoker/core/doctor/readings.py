"""What has been read of a machine, and the form of each verdict on it."""

from dataclasses import dataclass
from typing import Literal

from stoker.core.gpus.cards import Card


@dataclass(frozen=True)
class Check:
    subject: Literal["driver", "card", "engine", "runtime", "torch"]
    status: Literal["ok", "note", "warning", "error"]  # only an error is something broken
    message: str
    fix: str = ""


@dataclass(frozen=True)
class Nvml:
    """What NVIDIA's library says."""

    failure: str | None = None
    code: int | None = None  # NVML's, of that failure
    version: str | None = None
    cuda: str | None = None  # the newest that the driver pairs with
    cards: tuple[Card, ...] = ()
    with_mig: tuple[int, ...] = ()  # the indices of those that are split
    unreadable: tuple[tuple[int, str], ...] = ()  # the index of each other card, and the error


@dataclass(frozen=True)
class Kernel:
    """What Linux says."""

    module: str | None = None  # the version of NVIDIA's, if it is loaded
    has_device: bool = False  # /dev/nvidiactl
    on_the_bus: tuple[tuple[str, str | None], ...] = ()  # each NVIDIA card's PCI address, and the driver bound to it


@dataclass(frozen=True)
class CdiSpec:
    path: str
    problem: str | None = None  # why it can't be read
    devices: tuple[str, ...] = ()
    missing_files: tuple[str, ...] = ()  # that it would mount
    adds_groups: bool = False


@dataclass(frozen=True)
class Engine:
    name: str | None = None  # docker or podman, once it has answered
    problem: str | None = None  # with neither, none is installed
    version: str = ""
    address: str | None = None
    is_elsewhere: bool = False
    is_desktop: bool = False
    has_runtime: bool = False  # Docker lists one named nvidia
    has_hook: bool = False  # the toolkit's program behind `--gpus`
    has_cdi_hook: bool = False  # which newer Dockers use in its place
    old_hook: str | None = None  # a file that has Podman run that program for every container
    cdi: tuple[CdiSpec, ...] = ()


@dataclass(frozen=True)
class Trial:
    """How far one process got with torch."""

    stage: Literal["start", "import", "absent", "compute", "done"] = "start"
    version: str = ""
    cuda: str | None = None
    is_rocm: bool = False
    is_right: bool = False
    error: str = ""
    is_timed_out: bool = False
