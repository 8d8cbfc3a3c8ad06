"""One command or container that outlives the server: a job's rank, a pipeline's step, or a notebook."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import InstanceOf

from stoker.spec.container import check_container
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import Collector
from stoker.spec.gpu import GpuRequest
from stoker.spec.reading.keys import Key
from stoker.spec.runs.data import DATA_SHAPE, Data, read_data
from stoker.spec.sorts import Sort, refuse_strangers
from stoker.spec.workload import WORKLOAD_SLIPS, WorkloadSpec

_ONLY_FOR_SERVERS = ("port", "health")
TASK_SLIPS = {key: slips for key, slips in WORKLOAD_SLIPS.items() if key not in _ONLY_FOR_SERVERS}


class TaskSpec(WorkloadSpec):
    data: Annotated[
        tuple[InstanceOf[Data], ...],
        Key(read_data, DATA_SHAPE, "For each path, a folder or bucket that is copied there before it starts."),
    ] = ()

    @classmethod
    def file_keys(cls) -> dict[str, Key]:
        return {name: key for name, key in super().file_keys().items() if name not in _ONLY_FOR_SERVERS}

    def as_command(self) -> EndpointSpec:
        """Its image, its environment and its cards are chosen and judged just as this endpoint's would be."""
        return EndpointSpec.model_construct(**{key: getattr(self, key) for key in WorkloadSpec.model_fields})


TASK_KEYS = TaskSpec.file_keys()


def check_task(entries: Mapping[str, Any], values: dict[str, Any], found: Collector) -> None:
    """Also sets what is left out: a task has no card unless it asks for one."""
    shared = {key: value for key, value in entries.items() if key in TASK_KEYS}
    refuse_strangers(Sort.CONTAINER if shared.keys() & {"image", "build"} else Sort.COMMAND, shared, found)
    check_container(shared, found)
    refuse_auto(values.setdefault("gpu", GpuRequest(count=0)), found)


def refuse_auto(gpu: GpuRequest, found: Collector) -> None:
    if gpu.is_auto:
        found.add("Only a model's size can be told beforehand. Give a number of cards, or a share such as 2GiB.", "gpu")
