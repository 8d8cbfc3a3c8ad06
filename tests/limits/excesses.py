"""Files at and over each stated limit. As a program, it reads each under a memory cap and prints what was said."""

import json
import os
import resource
import sys
import tarfile
import time
from functools import partial

import psutil

from stoker.pod.parcels import Malformed
from stoker.spec.errors import SpecError
from tests.limits.inputs import (
    MIB,
    argo_calls,
    checked_model,
    code,
    conda,
    dates,
    dockerfile,
    doubling_pipeline,
    endpoint,
    exported,
    half_a_gibibyte,
    job,
    kfp_calls,
    laughs,
    listed,
    manifest,
    many,
    member,
    padded,
    parcel_of,
    pod_folder,
    project,
    registry_answer,
    requirements,
    tar,
    upload,
    upload_of,
    weights,
    windows,
    zip_of,
)

SPARE_BYTES = 192 * MIB
EVERYTHING = bool(os.environ.get("STOKER_TEST_ALL_LIMITS"))  # also those that take a second or more to reach
ACCEPTED = "It was accepted."
SWEEP = "minimize: m, space: {a: {min: 0.1, max: 1}}"
GRID = {"minimize": "m", "method": "grid", "space": {"a": [1, 2]}}
ROLES = {"roles": {"chief": 1, "worker": 2, "evaluator": 1}}
PRUNED = f"{SWEEP}, trials: 1000, prune"


def cap_memory(pid, spare_bytes=SPARE_BYTES):
    most = psutil.Process(pid).memory_info().data + spare_bytes
    resource.prlimit(pid, resource.RLIMIT_DATA, (most, most))


def schedule(value):
    endpoint(f"schedule: {value}")


def pool(keys):
    project(f"pools: {{p: {{{keys}}}}}")


# By name: the limit, what the refusal of one more must say, and how to make an input of that measure.
QUICK_EDGES = {
    "project: one value": (32_000, "32,000", lambda n: endpoint(f"env: {{A: {'x' * n}}}")),
    "project: a name": (63, "63", lambda n: project(f"jobs: {{{'a' * n}: {{run: x}}}}")),
    "project: a model's address": (4096, "4,096", lambda n: endpoint(f"files: {'https://a.example/'.ljust(n, 'a')}")),
    "project: pools": (100, "100", lambda n: many("pools", n)),
    "project: pipelines": (200, "200", lambda n: many("pipelines", n)),
    "project: notebooks": (200, "200", lambda n: many("notebooks", n)),
    "project: steps": (
        500,
        "500",
        lambda n: project(f"pipelines: {{p: {{steps: {{{listed('s{}: {{run: x}}', n)}}}}}}}"),
    ),
    "project: list": (1000, "1,000", lambda n: endpoint(f"secrets: [{listed('A{}', n)}]")),
    "project: env": (1000, "1,000", lambda n: endpoint(f"env: {{{listed('A{}: x', n)}}}")),
    "project: time": (3650, "3,650", lambda n: endpoint(f"sleep_after: {n}d")),
    "project: amount of memory": (1024, "1,024 TiB", lambda n: job(f"memory: {n}TiB")),
    "project: budget": (10**9, "1,000,000,000", lambda n: project(f"budget: {n}")),
    "project: webhooks": (10, "limit is 10.", lambda n: project(f"notify: [{listed('A{}', n)}]")),
    "project: a webhook's URL": (2000, "2,000", lambda n: project(f"notify: {'https://a.example/'.ljust(n, 'a')}")),
    "endpoint: aliases": (32, "32", lambda n: endpoint(f"aliases: [{listed('a{}', n)}]")),
    "endpoint: replicas": (64, "64", lambda n: endpoint(f"replicas: {n}")),
    "endpoint: target": (10_000, "10,000", lambda n: endpoint(f"replicas: {{max: 2, target: {n}}}")),
    "endpoint: cards": (64, "64", lambda n: endpoint(f"gpu: {n}")),
    "endpoint: threads": (1024, "1,024", lambda n: endpoint(f"threads: {n}")),
    "endpoint: containers": (
        16,
        "16",
        lambda n: project(
            f"endpoints: {{m: {{containers: {{a: {{image: a, port: 80}}, {listed('c{}: {{image: a}}', n - 1)}}}}}}}"
        ),
    ),
    "notebook: ports": (16, "16", lambda n: project(f"notebooks: {{n: {{ports: [{listed('90{:02}', n)}]}}}}")),
    "pool: simulated cards": (64, "64", lambda n: project(f"pools: {{local: {{simulate_gpus: {n}xL4}}}}")),
    "pool: price": (10**6, "1,000,000", lambda n: project(f"pools: {{local: {{price: {n}}}}}")),
    "pool: labels": (64, "64", lambda n: pool(f"kind: kubernetes, node_selector: {{{listed('a{}: b', n)}}}")),
    "pool: local SSDs": (
        24,
        "24",
        lambda n: pool(
            f"kind: gcp, project: acme-ml, zone: us-central1-a, machine: n1-standard-8, gpu: T4, local_ssds: {n}"
        ),
    ),
    "pool: addresses": (
        60,
        "60",
        lambda n: pool(f"kind: aws, region: us-east-1, ssh_from: [{listed('10.0.{}.0/24', n)}]"),
    ),
    "job: cores": (1024, "1,024", lambda n: job(f"cpu: {n}")),
    "job: retries": (100, "100", lambda n: job(f"retries: {n}")),
    "job: priority": (100, "100", lambda n: job(f"priority: -{n}")),
    "job: ranks": (64, "64", lambda n: job(f"distributed: {{ranks: {n}}}")),
    "job: ranks of all roles": (64, "64", lambda n: job(f"distributed: {{roles: {{chief: 1, worker: {n - 1}}}}}")),
    "job: data": (32, "32", lambda n: job(f"data: {{{listed('d{}: ./a', n)}}}")),
    "job: parameters": (100, "100", lambda n: job(f"parameters: {{{listed('p{}: x', n)}}}")),
    "job: a parameter": (8192, "8 KiB", lambda n: job(f"parameters: {{p: {'é' * 4000}{'x' * (n - 8000)}}}")),
    "job: a parameter's name": (63, "63", lambda n: job(f"parameters: {{{'p' * n}: x}}")),
    "sweep: parameters": (100, "100", lambda n: job(f"sweep: {{minimize: m, space: {{{listed('p{}: [x]', n)}}}}}")),
    "sweep: trials": (1000, "1,000", lambda n: job(f"sweep: {{{SWEEP}, trials: {n}}}")),
    "sweep: a grid's points": (
        1000,
        "1,000",
        lambda n: job(f"sweep: {{minimize: m, method: grid, space: {{a: {{min: 1, max: {n}}}}}}}"),
    ),
    "sweep: at once": (64, "64", lambda n: job(f"sweep: {{{SWEEP}, trials: 99, parallel: {n}}}")),
    "sweep: failures": (1000, "1,000", lambda n: job(f"sweep: {{{SWEEP}, trials: 1000, max_failures: {n}}}")),
    "sweep: trials before pruning": (1000, "1,000", lambda n: job(f"sweep: {{{PRUNED}: {{after: {n}}}}}")),
    "sweep: warm-up": (1000, "1,000", lambda n: job(f"sweep: {{{PRUNED}: {{warmup: {n}}}}}")),
    "sweep: pattern": (500, "500", lambda n: job(f"sweep: {{{SWEEP}, trials: 9, pattern: '{'(.+)'.ljust(n, 'a')}'}}")),
    "schedule: text": (10_000, "10,000", lambda n: schedule(f"'Mon{' ' * (n - 14)}08:00-09:00'")),
    "schedule: windows": (500, "500", lambda n: schedule(f"[{windows(n)}]")),
    "schedule: cron pairs": (
        10,
        "limit is 10.",
        lambda n: schedule(f"[{listed('start {0} 8 * * * stop {0} 9 * * *', n)}]"),
    ),
    "schedule: a cron expression": (500, "500", lambda n: job(f"cron: '0{' ' * (n - 8)}8 * * *'")),
    "schedule: dates": (1000, "1,000", lambda n: schedule(f"{{windows: Mon, skip: [{dates(n - 1)}, 2020-01-01]}}")),
    "schedule: last year": (2999, "2999", lambda n: schedule(f"Mon except {n}-12-31")),
    "schedule: first year": (0, "1970", lambda n: schedule(f"Mon except {1970 - n}-12-31")),
    "schedule: list": (1000, "1,000", lambda n: schedule(f"[{listed('Mon', n)}]")),
    "snapshot: size": (256 * MIB, "just over 256 MiB", lambda n: code(1, n)),
    "snapshot: parts of a path": (100, "100 parts", lambda n: upload("/".join("a" * n))),
    "snapshot: a path": (1024, "1,024 bytes", lambda n: upload((("a" * 199 + "/") * 5).ljust(n, "a"))),
    "manifest: depth": (100, "100 levels", lambda n: manifest("a: " + "[" * (n - 1) + "]" * (n - 1))),
    "manifest: depth of JSON": (100, "100 levels", lambda n: manifest('{"a":' * n + "1" + "}" * n)),
    "requirements: files": (100, "100 files", lambda n: requirements(*(f"-r r{at}.txt" for at in range(1, n)), "a")),
    "requirements: line": (65_536, "65,536 characters", lambda n: requirements("a" * n)),
    "dockerfile: stages": (200, "200 stages", lambda n: dockerfile("FROM ubuntu\n" * n)),
    "dockerfile: named stages": (
        200,
        "200 stages",
        lambda n: dockerfile("".join(f"FROM ubuntu AS s{at}\n" for at in range(n))),
    ),
}
SLOW_EDGES = {
    "project: size": (MIB, "limit of 1 MiB", lambda n: project(padded("jobs: {j: {run: x}}", n))),
    "project: endpoints": (5000, "5,000", lambda n: many("endpoints", n)),
    "project: jobs": (1000, "1,000", lambda n: many("jobs", n)),
    "snapshot: files": (20_000, "limit is 20,000", code),
    "weights: files": (100_000, "100,000", weights),
    "manifest: size": (32 * MIB, "limit of 32 MiB", lambda n: manifest(padded("a: 1", n))),
    "manifest: documents": (20_000, "20,000", lambda n: manifest("---\na: 1\n" * n)),
    "conda: size": (2 * MIB, "limit of 2 MiB", lambda n: conda(padded("dependencies: [a]", n))),
    "requirements: size": (2 * MIB, "limit of 2 MiB", lambda n: requirements("a" + "\n" * (n - 1))),
    "archive: files": (10_000, "10,000", zip_of),
    "archive: folders": (10_000, "10,000", lambda n: tar(member(tarfile.DIRTYPE), times=n)),
    "checked model: files": (10_000, "10,000 files", checked_model),
    "pod folder: files": (2_000_000, "2,000,000 files", pod_folder),
    "pod folder: files side by side": (2_000_000, "2,000,000 files", lambda n: pod_folder(n, n)),
    "pod folder: received": (2_000_000, "2,000,000 files", parcel_of),
    "registry: an answer": (8 * MIB, "limit of 8 MiB", registry_answer),
    "calls: Argo": (30, "30 calls deep", argo_calls),
    "calls: Kubeflow": (30, "30 calls deep", kfp_calls),
    "export: Katib": (40, "up to 40", lambda n: exported("katib", n, sweep=GRID)),
    "export: TrainJob": (47, "up to 47", lambda n: exported("trainjob", n, distributed={"ranks": 64})),
    "export: PyTorchJob": (53, "up to 53", lambda n: exported("pytorchjob", n, distributed={"ranks": 64})),
    "export: TFJob": (51, "up to 51", lambda n: exported("tfjob", n, distributed=ROLES)),
    "export: Job": (60, "up to 60", lambda n: exported("kubernetes", n, distributed={"ranks": 64})),
    "export: CronJob": (52, "up to 52", lambda n: exported("kubernetes", n, cron="0 8 * * *")),
    "export: KServe": (53, "up to 53", lambda n: exported("kserve", n, "endpoints", port=8000)),
}

# By name: what the refusal must say, and how to earn it with far too much.
QUICK = {
    "project: size": ("limit of 1 MiB", lambda: project(4096 * MIB)),
    "project: aliased values": ("500,000", lambda: project(laughs("x", 12))),
    "project: aliased text": ("16,000,000", lambda: project(laughs("x" * 30_000, 4))),
    "project: depth": ("20 levels", lambda: project("a: " + "[" * 100_000)),
    "project: no time": ("at least 1ms", lambda: endpoint("sleep_after: 0.9ms")),
    "pool: simulated cards": ("64", lambda: project("pools: {local: {simulate_gpus: 999999999xL4}}")),
    "sweep: a grid's points": (
        "1,000",
        lambda: job(
            f"sweep: {{minimize: m, method: grid, space: {{{listed('a{}: {{min: 1, max: 100000000000000}}', 100)}}}}}"
        ),
    ),
    "schedule: windows": ("500", lambda: schedule(f"[&w '{windows(550)}'{', *w' * 999}]")),
    "snapshot: size": ("limit is 256 MiB", lambda: code(4, 4096 * MIB)),
    "manifest: size": ("limit of 32 MiB", lambda: manifest(4096 * MIB)),
    "manifest: depth": ("nested too deeply", lambda: manifest("a: " + "[" * 100_000)),
    "manifest: depth of JSON": ("100 levels", lambda: manifest('{"a":' * 100_000 + "1" + "}" * 100_000)),
    "manifest: aliased values": ("200,000", lambda: manifest(laughs("x", 12))),
    "manifest: aliased text": ("aliases", lambda: manifest(laughs("x" * 30_000, 4))),
    "conda: size": ("limit of 2 MiB", lambda: conda(4096 * MIB)),
    "conda: depth": ("20 levels", lambda: conda("dependencies: " + "[" * 100_000)),
    "conda: aliases": ("500,000", lambda: conda(laughs("x", 12) + "dependencies: *a12")),
    "requirements: size": ("limit of 2 MiB", lambda: requirements(4096 * MIB)),
    "requirements: doubling": ("100 files", lambda: requirements(*(f"-r r{n + 1}.txt\n" * 2 for n in range(40)), "a")),
    "requirements: line": ("65,536 characters", lambda: requirements("a" + " [" * 500_000)),
    "dockerfile: size": ("limit of 2 MiB", lambda: dockerfile(4096 * MIB)),
    "manifest: aliased depth": ("100 levels", lambda: manifest("a: &a [[x]]\nb: " + "[" * 98 + "*a" + "]" * 98)),
    "dockerfile: stages": ("200 stages", lambda: dockerfile("FROM ubuntu AS a\n" * 100_000)),
    "archive: long name": ("unpacked", lambda: tar(member(tarfile.GNUTYPE_LONGNAME, 512 * MIB), half_a_gibibyte())),
    "archive: attributes": ("unpacked", lambda: tar(member(tarfile.XHDTYPE, 512 * MIB), half_a_gibibyte())),
    "archive: unpacked size": ("free", lambda: tar(member(tarfile.REGTYPE, 1 << 60))),
}
SLOW = {
    "snapshot: files": ("limit is 20,000", lambda: code(300_000)),
    "snapshot: uploaded files": ("100,000", lambda: upload_of(150_000)),
    "manifest: a pipeline's values": ("250,000", doubling_pipeline),
    "manifest: documents": ("20,000", lambda: manifest("a: 1\n---\n" * 3_000_000)),
    "manifest: values": ("2,000,000", lambda: manifest("a: [" + "1," * 15_000_000 + "]")),
    "manifest: values of JSON": ("2,000,000", lambda: manifest('{"a": [' + "[]," * 10_000_000 + "1]}")),
    "archive: folders": ("10,000", lambda: tar(member(tarfile.DIRTYPE), times=100_000)),
    "pod folder: files": ("2,000,000 files", lambda: pod_folder(10**9, 10**9)),
    "registry: an answer": ("limit of 8 MiB", lambda: registry_answer(4096 * MIB)),
    "registry: silence": ("did not answer within 4 s", registry_answer),
    "calls: Argo": ("30 calls deep", lambda: argo_calls(400)),
    "calls: Kubeflow": ("30 calls deep", lambda: kfp_calls(5000)),
}

CASES = {f"{name}, far over": case for name, case in (QUICK | SLOW if EVERYTHING else QUICK).items()}
for name, (limit, words, make) in (QUICK_EDGES | SLOW_EDGES if EVERYTHING else QUICK_EDGES).items():
    CASES[f"{name}, at the limit"] = ACCEPTED, partial(make, limit)
    CASES[f"{name}, just over"] = words, partial(make, limit + 1)


def _said(attempt):
    began = time.process_time()
    try:
        attempt()
        words = ACCEPTED
    except (SpecError, Malformed) as refusal:
        words = str(refusal)
    except (MemoryError, RecursionError) as failure:
        words = type(failure).__name__
    return {"words": words[:2000], "cpu_seconds": round(time.process_time() - began, 2)}


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    cap_memory(os.getpid(), SPARE_BYTES * (3 if EVERYTHING else 1))
    attempts = {name: attempt for name, (_, attempt) in CASES.items()} | {"the cap": lambda: bytearray(4 * SPARE_BYTES)}
    for name in attempts:
        if name.startswith(tuple(sys.argv[2:]) or ""):
            print(json.dumps({"name": name, **_said(attempts[name])}), flush=True)
