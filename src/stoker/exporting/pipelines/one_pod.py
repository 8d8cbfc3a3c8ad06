"""Makes a step of several ranks or trials into one that a single pod runs."""

import re
import shlex
from collections.abc import Collection
from dataclasses import replace

from stoker.core.runs.ranks import calls_torchrun, ranks_of
from stoker.core.wording import counted, listed
from stoker.exporting.remarks import Remarks
from stoker.spec.errors import shown
from stoker.spec.runs.distributed import DistributedSpec, Framework
from stoker.spec.runs.job import JobSpec
from stoker.spec.runs.parameters import variable_for
from stoker.spec.runs.sweep import SweepSpec

_EXPANDED_BY_TORCHRUN = re.compile(r"\$(?=\$|\{?local_rank)")  # it reads each word as a string.Template
_ALONE = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}


def in_one_pod(spec: JobSpec, parameters: Collection[str], remarks: Remarks, path: str) -> JobSpec:
    if spec.sweep:
        spec = _one_trial(spec, spec.sweep, parameters, remarks, path)
    if not spec.distributed:
        return spec
    is_torch = spec.distributed.framework == Framework.TORCH
    if is_torch and spec.run and not calls_torchrun(spec) and spec.gpu.count in (0, 1):
        return _under_torchrun(spec, spec.run, spec.distributed.ranks, remarks, path)
    return _one_rank(spec, spec.distributed, remarks, path)


def _one_trial(spec: JobSpec, sweep: SweepSpec, parameters: Collection[str], remarks: Remarks, path: str) -> JobSpec:
    declared = {variable_for("PARAM", name) for name in parameters}
    values = {name: each.at(0) for name, each in sweep.space.items() if variable_for("PARAM", name) not in declared}
    chosen = listed([f"{name}={shown(value)}" for name, value in values.items()]) or "the pipeline's parameters"
    remarks.lose(
        f"{path}sweep",
        f"It runs one trial, with {chosen}, and writes no sweep.json. To search, make it a job, export that to "
        "`katib`, and declare the best values in the pipeline's `parameters`.",
    )
    variables = {variable_for("PARAM", name): value for name, value in values.items()}
    return spec.model_copy(update={"sweep": None, "env": spec.env | variables})


def _under_torchrun(spec: JobSpec, line: str, ranks: int, remarks: Remarks, path: str) -> JobSpec:
    room = f", on a node with {counted(ranks, 'card')}" if spec.gpu.count else ""
    remarks.lose(f"{path}distributed", f"All its ranks run in one pod{room}, under its image's `torchrun`.")
    line = shlex.quote(_EXPANDED_BY_TORCHRUN.sub("$$", line))
    threads = {"OMP_NUM_THREADS": str(max(1, int(spec.cpu or 1)))}
    return spec.model_copy(
        update={
            "distributed": None,
            "run": f"exec torchrun --standalone --nproc-per-node {ranks} --no-python /bin/sh -c {line}",
            "gpu": replace(spec.gpu, count=ranks * (spec.gpu.count or 0)),
            "env": _with_defaults(spec, threads),
            **{key: ranks * each for key in ("cpu", "memory", "shm") if (each := getattr(spec, key))},
        }
    )


def _one_rank(spec: JobSpec, distributed: DistributedSpec, remarks: Remarks, path: str) -> JobSpec:
    first, is_torch = ranks_of(spec)[0], distributed.framework == Framework.TORCH
    if distributed.ranks > 1 or not is_torch:
        remarks.lose(
            f"{path}distributed",
            f"A task is one pod, so {first.name} runs alone{'' if is_torch else ', with no TF_CONFIG'}. "
            f"For more, make it a job, and export that to `{'pytorchjob' if is_torch else 'tfjob'}`.",
        )
    alone = _ALONE | {"PET_NPROC_PER_NODE": str(spec.gpu.count or 1)} if is_torch else {}
    own = {key: getattr(first.spec, key) for key in ("gpu", "cpu", "memory", "run", "args", "env")}
    spec = spec.model_copy(update=own | {"distributed": None})
    return spec.model_copy(update={"env": _with_defaults(spec, alone)})


def _with_defaults(spec: JobSpec, variables: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name not in spec.secrets} | spec.env
