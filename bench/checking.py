"""The lines that time `stoker --help` and `stoker check`, which need no server."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.options import Options
from bench.results import Failure, Table

FILES, NODES = 1000, 100
ALONE, WITH_NODES, LOADING = "`stoker check`", f"`stoker check --nodes`, {NODES} nodes", "PyYAML, only loading them"
PROJECT, HELP = "`stoker check stoker.yaml`", "`stoker --help`"

_SAMPLES = sorted((Path(__file__).parent / "manifests").glob("*.yaml"))
_GPUS = {"deployment": 4, "pipeline": 3, "training": 16, "stoker": 1}
_PROJECT = "pools: {local: {simulate_gpus: 1xL4}}\nendpoints: {ocr: {image: example.com/acme/ocr:3, port: 80, gpu: 1}}"
_LOAD = "import sys, yaml\nfor name in sys.argv[1:]: list(yaml.load_all(open(name), yaml.CSafeLoader))"
_YARDSTICKS = {"Python, doing nothing": "pass", "Python, only importing Typer": "import typer"}
_ROUNDS_PER_REPEAT, _HELPS_PER_REPEAT = 2, 5


def measure_help(tables: dict[str, Table], options: Options) -> None:
    table = tables["help"]
    with table.attempt(HELP):
        for _ in range(_HELPS_PER_REPEAT * options.repeats):
            ms, output = _timed(["-m", "stoker", "--help"], (0,))
            if "Commands:" not in output:
                raise Failure("listed no commands")
            table.record(HELP, ms)
            for name, program in _YARDSTICKS.items():
                table.row(name, is_peer=True).samples.append(_timed(["-c", program], (0,))[0])


def measure_checking(tables: dict[str, Table], options: Options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        files, nodes = _write_manifests(Path(folder)), Path(folder, "nodes.json")
        nodes.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(map(_node, range(NODES)))}))
        (project := Path(folder, "stoker.yaml")).write_text(_PROJECT)
        for _ in range(_ROUNDS_PER_REPEAT * options.repeats):
            for table, given in ((tables["check_one"], files[:1]), (tables["check_many"], files)):
                for name, arguments in ((ALONE, []), (WITH_NODES, ["--nodes", str(nodes)])):
                    with table.attempt(name):
                        table.record(name, _time_check(given, arguments))
                with table.attempt(LOADING, is_peer=True):
                    table.row(LOADING, is_peer=True).samples.append(_timed(["-c", _LOAD, *given], (0,))[0])
            with tables["check_one"].attempt(PROJECT):
                tables["check_one"].record(PROJECT, _time_check([project], []))


def _write_manifests(folder: Path) -> list[Path]:
    files = []
    for number in range(FILES):
        sample = _SAMPLES[number % len(_SAMPLES)]
        files.append(folder / f"{sample.stem}-{number}.yaml")
        files[-1].write_text(sample.read_text().replace("NUMBER", str(number)))
    return files


def _node(number: int) -> dict:
    machine, product = [("g6.12xlarge", "NVIDIA-L4"), ("g4dn.12xlarge", "Tesla-T4")][number % 2]
    labels = {
        "kubernetes.io/hostname": f"gpu-{number}",
        "node.kubernetes.io/instance-type": machine,
        "nvidia.com/gpu.product": product,
        "nvidia.com/cuda.driver-version.full": "570.124.06",
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": f"gpu-{number}", "labels": labels},
        "spec": {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]},
        "status": {"allocatable": {"cpu": "48", "memory": "180Gi", "pods": "110", "nvidia.com/gpu": "4"}},
    }


def _time_check(files: list[Path], arguments: list[str]) -> float:
    ms, output = _timed(["-m", "stoker", "check", "--json", *arguments, *files], (0, 1))
    counted = [each["gpus_total"] for each in json.loads(output or "{}").get("workloads", ())]
    if counted != [_GPUS[file.stem.partition("-")[0]] for file in files]:
        raise Failure("did not count every file's GPUs rightly")
    return ms


def _timed(arguments: list, good_codes: tuple[int, ...]) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode not in good_codes:
        raise Failure(done.stderr[-400:])
    return (time.perf_counter() - started) * 1000, done.stdout
