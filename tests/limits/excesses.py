"""Files that are over a stated limit. As a program, it reads each under a memory cap and prints what was said."""

import gzip
import json
import os
import resource
import sys
import tarfile
import time
import zipfile
from pathlib import Path

import psutil

from stoker.host.envs.conda_file import read_conda_file
from stoker.host.envs.requirements import Requirements
from stoker.host.remote.archives import unpack
from stoker.manifests.documents import read_documents
from stoker.manifests.source import read_text
from stoker.spec.errors import SpecError
from stoker.spec.file import read_project

MIB = 1 << 20
SPARE_BYTES = 192 * MIB
EVERYTHING = bool(os.environ.get("STOKER_TEST_ALL_LIMITS"))  # also those that take a second or more to reach


def cap_memory(pid, spare_bytes=SPARE_BYTES):
    most = psutil.Process(pid).memory_info().data + spare_bytes
    resource.prlimit(pid, resource.RLIMIT_DATA, (most, most))


def _written(name, content):
    """A number stands for a file of that many zeros, which takes no room."""
    with open(name, "wb") as file:
        file.truncate(content) if isinstance(content, int) else file.write(content.encode())
    return Path(name)


def project(content):
    read_project(_written("stoker.yaml", content))


def endpoint(keys):
    project(f"endpoints: {{m: {{model: 'm.py:f', {keys}}}}}")


def job(keys):
    project(f"jobs: {{j: {{run: x, {keys}}}}}")


def many(kind, count):
    project(f"x-e: &e {{}}\n{kind}: {{{', '.join(f'n{at}: *e' for at in range(count))}}}")


def listed(form, count):
    return ", ".join(form.format(at) for at in range(count))


def manifest(content):
    findings = (each for each in read_documents(read_text(_written("m.yaml", content)), "m.yaml"))
    raise SpecError(" ".join(each.message for each in findings if hasattr(each, "message")))


def conda(content):
    read_conda_file(_written("environment.yml", content))


def requirements(*contents):
    for at, content in enumerate(contents):
        _written(f"r{at}.txt", content)
    Requirements().add_file(Path.cwd(), "r0.txt")


def _unpack(name):
    unpack(Path(name), Path(f"{name}-{time.monotonic_ns()}"), name, lambda _: None)


def tar(header, blocks=(), times=1):
    """Gzip members may be joined, so a small file can stand for a huge one."""
    packed = gzip.compress(header.tobuf(tarfile.GNU_FORMAT) * times)
    Path("a.tgz").write_bytes(packed + b"".join(blocks) + gzip.compress(bytes(1024)))
    _unpack("a.tgz")


def member(kind, size=0):
    header = tarfile.TarInfo("a")
    header.type, header.size = kind, size
    return header


def zip_of(count):
    with zipfile.ZipFile("a.zip", "w") as archive:
        for at in range(count):
            archive.writestr(str(at), "")
    _unpack("a.zip")


def laughs(leaf, levels):
    lines = (f"x-{at + 1}: &a{at + 1} [{', '.join([f'*a{at}'] * 9)}]" for at in range(levels))
    return "\n".join([f"x-0: &a0 {leaf}", *lines, ""])


def _half_a_gibibyte():
    return [gzip.compress(bytes(MIB))] * 512


# By name: what the refusal must say, and how to earn it.
QUICK = {
    "project: size": ("limit of 1 MiB", lambda: project(4096 * MIB)),
    "project: aliased values": ("500,000", lambda: project(laughs("x", 12))),
    "project: aliased text": ("16,000,000", lambda: project(laughs("x" * 30_000, 4))),
    "project: depth": ("20 levels", lambda: project("a: " + "[" * 100_000)),
    "project: one value": ("32,000", lambda: endpoint(f"env: {{A: {'x' * 32_001}}}")),
    "project: pools": ("100", lambda: many("pools", 101)),
    "project: pipelines": ("200", lambda: many("pipelines", 201)),
    "project: notebooks": ("200", lambda: many("notebooks", 201)),
    "project: steps": ("500", lambda: project(f"pipelines: {{p: {{steps: {{{listed('s{}: x', 501)}}}}}}}")),
    "project: list": ("1,000", lambda: endpoint(f"secrets: [{listed('A{}', 1001)}]")),
    "project: aliases": ("32", lambda: endpoint(f"aliases: [{listed('a{}', 33)}]")),
    "project: replicas": ("64", lambda: endpoint("replicas: 65")),
    "project: cards": ("64", lambda: endpoint("gpu: 65")),
    "project: simulated cards": ("64", lambda: project("pools: {local: {simulate_gpus: 999999999xL4}}")),
    "project: threads": ("1,024", lambda: endpoint("threads: 1025")),
    "project: time": ("3,650", lambda: endpoint("sleep_after: 3651d")),
    "project: retries": ("100", lambda: job("retries: 101")),
    "project: ranks": ("64", lambda: job("distributed: {ranks: 65}")),
    "project: data": ("32", lambda: job(f"data: {{{listed('d{}: ./a', 33)}}}")),
    "project: trials": ("1,000", lambda: job("sweep: {trials: 1001}")),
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
    "requirements: chain": ("100 files", lambda: requirements(*(f"-r r{n + 1}.txt" for n in range(600)), "a")),
    "requirements: line": ("65,536 characters", lambda: requirements("a" + " [" * 500_000)),
    "archive: long name": ("unpacked", lambda: tar(member(tarfile.GNUTYPE_LONGNAME, 512 * MIB), _half_a_gibibyte())),
    "archive: attributes": ("unpacked", lambda: tar(member(tarfile.XHDTYPE, 512 * MIB), _half_a_gibibyte())),
    "archive: unpacked size": ("free", lambda: tar(member(tarfile.REGTYPE, 1 << 60))),
}
SLOW = {
    "project: endpoints": ("5,000", lambda: many("endpoints", 5001)),
    "project: jobs": ("1,000", lambda: many("jobs", 1001)),
    "manifest: documents": ("20,000", lambda: manifest("a: 1\n---\n" * 3_000_000)),
    "manifest: values": ("2,000,000", lambda: manifest("a: [" + "1," * 15_000_000 + "]")),
    "manifest: values of JSON": ("2,000,000", lambda: manifest('{"a": [' + "[]," * 10_000_000 + "1]}")),
    "archive: files": ("10,000", lambda: zip_of(10_001)),
    "archive: folders": ("10,000", lambda: tar(member(tarfile.DIRTYPE), times=100_000)),
}
CASES = QUICK | SLOW if EVERYTHING else QUICK


def _said(attempt):
    began = time.process_time()
    try:
        attempt()
        words = "It was accepted."
    except SpecError as refusal:
        words = str(refusal)
    except (MemoryError, RecursionError) as failure:
        words = type(failure).__name__
    return {"words": words[:2000], "cpu_seconds": round(time.process_time() - began, 2)}


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    cap_memory(os.getpid(), SPARE_BYTES * (3 if EVERYTHING else 1))
    attempts = {name: attempt for name, (_, attempt) in CASES.items()} | {"the cap": lambda: bytearray(4 * SPARE_BYTES)}
    for name in sys.argv[2:] or attempts:
        print(json.dumps({"name": name, **_said(attempts[name])}), flush=True)
