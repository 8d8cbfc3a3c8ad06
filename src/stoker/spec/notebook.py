"""A notebook: one person's JupyterLab."""

from typing import Annotated, ClassVar

from stoker.spec.errors import Collector, SpecError
from stoker.spec.hours import HOURS_SLIPS, HoursKeys, check_hours
from stoker.spec.reading import shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.values import read_integer, read_list, refuse_too_many
from stoker.spec.task import TASK_SLIPS, TaskSpec, check_task

_MOST_PORTS = 16
_NOT_FOR_NOTEBOOKS = ("run", "args")  # it always runs JupyterLab


def _read_ports(value: object) -> tuple[int, ...]:
    ports = read_list(value, lambda port: read_integer(port, 1024, 65535))
    refuse_too_many(len(ports), _MOST_PORTS)
    if twice := next((port for port in ports if ports.count(port) > 1), None):
        raise SpecError(f"{twice} is there twice. Give each port once.")
    return ports


class NotebookSpec(HoursKeys, TaskSpec):
    usual_sleep_after: ClassVar[float] = 1800  # its kernels' variables go with it

    ports: Annotated[
        tuple[int, ...],
        Key(
            _read_ports,
            shapes.ONE_OR_MORE,
            "Up to 16 ports, from 1024, where its other servers listen, such as Dask's or TensorBoard.",
        ),
    ] = ()

    @classmethod
    def file_keys(cls) -> dict[str, Key]:
        return {name: key for name, key in super().file_keys().items() if name not in _NOT_FOR_NOTEBOOKS}

    @property
    def is_in_a_container(self) -> bool:
        return bool(self.image or self.build)

    @property
    def has_own_environment(self) -> bool:
        return bool(self.python or self.setup) or self.requirements is not None or self.conda is not None

    @property
    def host_ports(self) -> tuple[int, ...]:
        """Those of the machine itself, which only one process can have."""
        return () if self.is_in_a_container else self.ports

    def tasks(self) -> dict[tuple[str, ...], "NotebookSpec"]:
        return {(): self}


NOTEBOOK_KEYS = Keys(
    "a notebook",
    "gpu: 1",
    NotebookSpec.file_keys(),
    slips={
        **{key: slips for key, slips in TASK_SLIPS.items() if key not in _NOT_FOR_NOTEBOOKS},
        **HOURS_SLIPS,
        "ports": "port expose",
    },
)


def read_notebook(data: object) -> NotebookSpec:
    found, entries = Collector(), NOTEBOOK_KEYS.entries(data)
    values = NOTEBOOK_KEYS.read(entries, found)
    check_task({key: value for key, value in entries.items() if key not in _NOT_FOR_NOTEBOOKS}, values, found)
    check_hours(NOTEBOOK_KEYS, entries, found)
    found.raise_any()
    return NotebookSpec(**values)
