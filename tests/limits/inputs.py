"""Each function writes an input into the current folder, and has Stoker read it."""

import gzip
import hashlib
import io
import os
import tarfile
import tempfile
import time
import zipfile
from contextlib import nullcontext
from datetime import date
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from stoker.host.envs.conda_file import read_conda_file
from stoker.host.envs.requirements import Requirements
from stoker.host.remote.archives import unpack
from stoker.manifests.documents import read_documents
from stoker.manifests.source import read_text
from stoker.pod import parcels
from stoker.probes.dockerfile import builds_in
from stoker.probes.weight_folder import weights_in
from stoker.snapshots import archive as uploads
from stoker.snapshots.code import check_limits, list_code
from stoker.snapshots.tree import read_tree
from stoker.snapshots.weights import select
from stoker.spec.errors import SpecError
from stoker.spec.file import read_project

MIB = 1 << 20
_LOGINS = ("HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR", "REGISTRY_AUTH_FILE")  # where saved ones are looked for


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
    entry = {"endpoints": "{model: 'm.py:f'}", "jobs": "{run: x}", "pipelines": "{steps: {s: {run: x}}}"}.get(
        kind, "{}"
    )
    entry = "{kind: kubernetes}" if kind == "pools" else entry
    project(f"x-e: &e {entry}\n{kind}: {{{', '.join(f'n{at}: *e' for at in range(count))}}}")


def listed(form, count):
    return ", ".join(form.format(at) for at in range(count))


def manifest(content):
    documents = read_documents(read_text(_written("m.yaml", content)), "m.yaml")
    if messages := [each.message for each in documents if hasattr(each, "message")]:
        raise SpecError(" ".join(messages))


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


def half_a_gibibyte():
    return [gzip.compress(bytes(MIB))] * 512


def padded(text, size):
    return text + "\n#".ljust(size - len(text), "x")


def windows(count):
    return ", ".join(f"Mon {at // 60:02}:{at % 60:02}-23:00" for at in range(count))


def dates(count):
    return ", ".join(date.fromordinal(740_000 + 2 * at).isoformat() for at in range(count))


def dockerfile(content):
    builds_in(_written("Dockerfile", content))


def _folder_of(count, size=0):
    folder = Path(tempfile.mkdtemp(dir="."))
    first = _written(folder / "0", size)
    for at in range(1, count):  # a link is made faster than a file, but a file may have only so many
        first = _written(folder / str(at), size) if at % 50_000 == 0 else first
        if at % 50_000:
            os.link(first, folder / str(at))
    return folder.resolve()


def code(count, size=0):
    folder = _folder_of(count, size)
    check_limits(list_code(folder, []), folder)


def weights(count):
    select(".", _folder_of(count), is_model=False, trust_remote_code=False, left_out=[])


def upload_of(count):
    headers = b"".join(tarfile.TarInfo(str(at)).tobuf() for at in range(count))
    uploads.unpack(io.BytesIO(headers + bytes(1024)), Path("store"), "0" * 64, 0)


def doubling_pipeline():
    from tests.manifests.test_any_shape import doubling, read  # it takes long to import

    raise SpecError(" ".join(each.message for each in read(doubling(25)).mistakes))


def upload(name):
    folder = Path(tempfile.mkdtemp(dir="."))
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).touch()
    tree = read_tree(folder, [Path(name)], lambda *_: None)
    uploads.unpack(io.BytesIO(b"".join(uploads.stream(tree, lambda *_: None))), folder / "store", tree.key, 0)


def checked_model(count):
    folder = _folder_of(count - 1)
    _written(folder / "model.onnx", 1000)
    weights_in(folder, "The model", None)


def pod_folder(count, in_each=1000):
    """The folder is generated: its entries, of which the first ones are folders, are on no disk."""
    folders, file, folder = (count - 1) // in_each, os.stat(_written("a", 0)), os.stat(".")

    def scandir(path):
        if path != b"top/":
            return nullcontext(SimpleNamespace(name=b"%012d.jpg" % at) for at in range(in_each - 1))
        names = (b"%012d.jpg" % at if at >= folders else b"%d" % at for at in range(count - folders * (in_each - 1)))
        return nullcontext(SimpleNamespace(name=name) for name in names)

    with patch("os.scandir", scandir), patch("os.lstat", lambda path: file if path.endswith(b"g") else folder):
        parcels.list_folder("top")


def parcel_of(count):
    """Of folders, since those are remembered."""
    headers = (parcels._Entry(b"d", 0o755, b"%016d" % at, 0, 0).header() for at in range(count))
    with tempfile.TemporaryFile(dir=".") as stream:
        stream.writelines(headers)
        stream.write(parcels._Entry(b"e", 0, b"", 0, 0).header())
        stream.seek(0)
        for _ in parcels.repacked(stream, lambda _: None):
            pass


def _examined(text):
    from tests.manifests.reading import read

    if messages := [each.message for each in read(text).mistakes]:
        raise SpecError(" ".join(messages))


def argo_calls(depth):
    from tests.manifests.test_any_shape import doubling

    _examined(doubling(depth - 3, "withSequence: {count: 1}"))  # with the entry point, the last step and its container


def kfp_calls(depth):
    from tests.manifests.test_kfp import pipeline

    def task(at):
        return f"t: {{componentRef: {{name: comp-{at if at < depth else 'train'}}}}}"

    chain = "".join(f"  comp-{at}: {{dag: {{tasks: {{{task(at + 1)}}}}}}}\n" for at in range(1, depth))
    _examined(pipeline(tasks=task(1)).replace("components:\n", f"components:\n{chain}"))


def exported(to, length, section="jobs", **keys):
    from tests.exporting.projects import export

    name = "a" * length
    done = export(Path.cwd(), name, to, **{section: {name: {"image": "example.com/a:1", "run": "a", **keys}}})
    if done.code:
        raise SpecError(" ".join(done.remarks.split()))


def registry_answer(size=None):
    """With no size, the registry never answers."""
    from stoker.probes.registry import published_env
    from tests.compat.conftest import Site

    def pages(request):
        if size is None:
            return request.rfile.read(1)  # until the caller hangs up
        request.send_response(200)
        request.end_headers()
        request.wfile.write(image)
        for left in range(size - len(image), 0, -MIB):
            request.wfile.write(b" " * min(left, MIB))
        raise ConnectionAbortedError  # the answer has been written

    digest = f"sha256:{hashlib.sha256(b'{}').hexdigest()}"
    image = b'{"config": {"digest": "%b"}}' % digest.encode()
    with Site() as site, patch.dict(os.environ, dict.fromkeys(_LOGINS, os.getcwd())):
        site.pages = {"/v2/a/manifests/1": pages, f"/v2/a/blobs/{digest}": b"{}"}
        try:
            published_env(f"{site.host}/a:1")
        finally:
            site.shutdown()
