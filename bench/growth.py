"""Does each kind of work at its usual size and at ten times that, and fails if the cost grows faster than the work.

Run it as `python -m bench.growth [NAME...]`. It goes by CPU time, so other work on the machine matters little.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from bench import contenders, processes
from bench.project import Project, fresh_home, serving
from bench.results import Failure

FACTOR = 10
_LEEWAY = 1.5  # for caches and noise. Quadratic work would show as 10
_LEAST_SECONDS, _LEAST_MIB = 0.05, 4  # smaller readings are mostly noise, and count as these
_MANIFESTS = sorted((Path(__file__).parent / "manifests").glob("*.yaml"))
# A child's peak memory starts at its parent's size, so it needs a parent that is smaller than this process.
_LAUNCHER = """
import os, sys
usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2]
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)
"""


@dataclass
class Cost:
    seconds: float = 0
    mib: float = 0


def grows_too_fast(usual: Cost, large: Cost) -> bool:
    most = FACTOR * _LEEWAY
    return large.seconds > most * max(usual.seconds, _LEAST_SECONDS) or large.mib > most * max(usual.mib, _LEAST_MIB)


def _write_endpoints(count: int, gpu: int | str) -> None:
    day = f"{datetime.now(UTC) + timedelta(days=3):%a}"
    shutil.copy(contenders.SERVERS / "noop.py", "noop.py")
    hours = (f"{day} 08:00-18:{at % 60:02} UTC" for at in range(count))
    specs = ({"model": "noop.py:predict", "gpu": gpu, "schedule": each} for each in hours)
    lines = (f"  m{at}: {json.dumps(spec)}\n" for at, spec in enumerate(specs))
    Path("stoker.yaml").write_text("".join(["endpoints:\n", *lines]))


def endpoints(project: Project, count: int) -> None:
    """Applied, each loaded once, and listed."""
    _write_endpoints(count, 0)
    project.client.apply()
    _require(len(project.client.workloads()), count)


def endpoints_planned(project: Project, count: int) -> None:
    """Read, and planned by a dry run, which finds room on the cards for all at once."""
    _write_endpoints(count, "8MiB")
    _require(len(project.client.apply(dry_run=True).changes), count)


def queued_jobs(project: Project, count: int) -> None:
    """Submitted behind one that holds the cards, listed, and cancelled."""
    client = project.client
    holder = client.submit(["tail", f"--pid={os.getpid()}", "-f", "/dev/null"], gpu=2)
    project.server.wait_for("a job to hold its cards", lambda: client.run(holder.id).state == "running")
    runs = [client.submit(["true"], gpu=1 + at % 2, timeout=f"{1 + at % 11}h").id for at in range(count)]
    _require(sum(run.state == "queued" for run in client.runs(limit=count + 1, unfinished=True)), count)
    for run in [*runs, holder.id]:
        client.cancel(run)
    client.wait_for_run(holder.id)


def pipeline_steps(project: Project, count: int) -> None:
    """Run to their end, each after two earlier ones."""
    steps = {f"s{at}": {"run": "echo >> " + str(Path.cwd().parent / "ran")} for at in range(count)}
    for at in range(4, count):
        steps[f"s{at}"]["after"] = [f"s{at - 4}", f"s{at - 3}"]
    Path("stoker.yaml").write_text(json.dumps({"pipelines": {"p": {"steps": steps}}}))
    ran = Path("../ran")
    ran.write_text("")
    run = project.client.submit("p")
    project.server.wait_for("the last step", lambda: ran.stat().st_size == count)  # asking would be work too
    _require(project.client.wait_for_run(run.id).state, "succeeded")


def instances(project: Project, count: int) -> None:
    """In each of 200 requests, as JSON rows of 20 numbers."""
    if not project.client.workloads():
        project.apply({"m": {"model": "noop.py:predict", "gpu": 0}}, "noop.py")
    body = json.dumps({"instances": [[at / 7] * 20 for at in range(count)]})
    for _ in range(200):
        _require(len(project.server.request("/endpoints/m/predict", body)["predictions"]), count)


def log_lines(project: Project, count: int) -> None:
    """Printed by a job, and followed to the end."""
    printed = project.server.stoker("run", "--", "seq", "-f", "line %.0f", str(count))
    _require(printed.count("line "), count)


def snapshot_files(project: Project, count: int) -> None:
    """Listed, hashed, sent and stored by an apply."""
    for at in range(count):
        (folder := Path(f"package{at // 50}")).mkdir(exist_ok=True)
        (folder / f"module{at}.py").write_text(f"NUMBER = {at}, {count}\n")
    _write_endpoints(1, 0)
    project.client.apply()
    stored = max(len(list(tree.rglob("module*.py"))) for tree in (project.server.home / "state" / "trees").iterdir())
    _require(stored, count)


ON_A_SERVER: dict[str, tuple[Callable[[Project, int], None], int]] = {
    "endpoints": (endpoints, 20),
    "endpoints-planned": (endpoints_planned, 200),
    "queued-jobs": (queued_jobs, 100),
    "pipeline-steps": (pipeline_steps, 30),
    "instances": (instances, 100),
    "log-lines": (log_lines, 20_000),
    "snapshot-files": (snapshot_files, 300),
}
USUAL = {name: size for name, (_, size) in ON_A_SERVER.items()} | {"manifests": 400}


def _require(found: object, expected: object) -> None:
    if found != expected:
        raise Failure(f"found {found!r} instead of {expected!r}")


def _peak_mib(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


@contextmanager
def _metered(server: int) -> Iterator[Cost]:
    """The time of the server, its workers and the client, and how far the server's peak memory rises."""

    def seconds() -> float:
        own = psutil.Process()
        return sum(sum(each.cpu_times()[:4]) for each in (own, *own.children(recursive=True)))

    Path(f"/proc/{server}/clear_refs").write_text("5")  # forgets the peak so far
    cost, began, before = Cost(), seconds(), _peak_mib(server)
    yield cost
    cost.seconds, cost.mib = seconds() - began, _peak_mib(server) - before


def _on_a_server(name: str, size: int) -> Cost:
    work, contender = ON_A_SERVER[name][0], contenders.stoker_server(name, "--simulate-gpus", "2xL4")
    with fresh_home() as home, serving(home, contender) as project:
        (home / "project").mkdir()
        with chdir(home / "project"):
            work(project, 1)  # which pays for the imports
            with _metered(project.server.process.pid) as cost:
                work(project, size)
    return cost


def _check_manifests(count: int) -> Cost:
    with fresh_home() as folder, open(folder / "report", "w+") as report:
        for at in range(count):
            (folder / f"{at}.yaml").write_text(_MANIFESTS[at % len(_MANIFESTS)].read_text().replace("NUMBER", str(at)))
        command = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", "stoker", "check", "--json", str(folder)]
        seconds, kib = subprocess.run(command, stdout=report, stderr=subprocess.PIPE, check=True).stderr.split()[-2:]
        _require(len(json.loads((folder / "report").read_text())["workloads"]), count)
    return Cost(float(seconds), int(kib) / 1024)


def measure(name: str) -> list[Cost]:
    sizes = USUAL[name], FACTOR * USUAL[name]
    if name in ON_A_SERVER:
        return [_on_a_server(name, size) for size in sizes]
    start, *costs = map(_check_manifests, (1, *sizes))
    return [Cost(cost.seconds - start.seconds, max(cost.mib - start.mib, 0)) for cost in costs]


def main(names: list[str]) -> int:
    if unknown := set(names) - set(USUAL):
        sys.exit(f"There is no {min(unknown)}. Choose from {', '.join(USUAL)}.")
    processes.adopt_orphans()
    print("| Work | Sizes | CPU seconds | MiB added | Verdict |\n| --- | --- | --- | --- | --- |")
    verdicts = []
    for name in names or USUAL:
        try:
            usual, large = measure(name)
        except Failure as failure:
            figures, verdict = " | ", f"failed: {failure}"
        else:
            figures = f"{usual.seconds:.2f} to {large.seconds:.2f} | {usual.mib:.0f} to {large.mib:.0f}"
            verdict = "grows too fast" if grows_too_fast(usual, large) else "ok"
        print(f"| {name} | {USUAL[name]:,} to {FACTOR * USUAL[name]:,} | {figures} | {verdict} |", flush=True)
        verdicts.append(verdict)
    return int(set(verdicts) != {"ok"})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
