import io
import os
import shutil
import subprocess
import tarfile
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from stoker.snapshots import archive, code
from stoker.snapshots.archive import copy_in, stream, unpack
from stoker.snapshots.inputs import gather, weights
from stoker.snapshots.tree import read_tree
from stoker.spec.errors import Mistakes, SpecError
from stoker.spec.pins import Pins
from stoker.spec.project import parse_endpoint

LIMIT = 1 << 30
CODE = {"model": "model.py:Model"}


def quietly(what, done, total):
    pass


def write(folder, files):
    """Takes names, or a mapping from names to contents."""
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(files[name] if isinstance(files, dict) else "x")
    return folder


def tree_of(folder):
    return read_tree(folder, [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()], quietly)


def names(tree):
    return {file.name for file in tree.files}


def gathered(folder, left_out=(), progress=quietly, **endpoints):
    return gather({name: parse_endpoint(data) for name, data in endpoints.items()}, folder, left_out, progress)


def code_of(folder, left_out=(), **endpoints):
    pins, trees = gathered(folder, left_out, a=CODE, **endpoints)
    return names(trees[pins["a"].code.key])


def mistakes_in(folder, **endpoints):
    with pytest.raises(Mistakes) as refusal:
        gathered(folder, progress=lambda *_: pytest.fail("hashed before it was refused"), **endpoints)
    return {mistake.path[1:]: mistake.message for mistake in refusal.value.mistakes}


@pytest.fixture
def project(tmp_path):
    return write(tmp_path / "project", ["model.py"])


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store"


def test_the_key_covers_names_contents_and_executable_bits_but_not_times(project, tmp_path):
    keys = [tree_of(project).key]
    os.utime(project / "model.py", (0, 0))
    assert tree_of(project).key == tree_of(write(tmp_path / "elsewhere", ["model.py"])).key == keys[0]
    for change in (
        lambda file: file.chmod(0o755),
        lambda file: file.write_text("y"),
        lambda file: file.rename(project / "m"),
    ):
        change(project / "model.py")
        keys.append(tree_of(project).key)
    assert len(set(keys)) == 4


def test_a_stream_and_a_copy_both_give_the_same_read_only_tree(project, store, tmp_path):
    write(project, {"empty": "", "é/" + "n" * 200: "long", os.fsdecode(b"\xff"): "not UTF-8", "big": "w" * 2_500_001})
    (project / "model.py").chmod(0o700)
    tree, reports = tree_of(project), []
    upload = io.BytesIO(b"".join(stream(tree, lambda *report: reports.append(report))))
    assert reports[-1][1:] == (tree.size, tree.size)
    for folder in (unpack(upload, store, tree.key, tree.size), copy_in(tree, tmp_path / "copies", quietly)):
        assert os.listdir(folder.parent) == [tree.key]
        assert tree_of(folder).files == tree.files
        assert [(folder / name).stat().st_mode & 0o777 for name in ("model.py", "big")] == [0o555, 0o444]


def test_streaming_and_unpacking_take_constant_memory(project, store, tmp_path):
    os.truncate(project / "model.py", 24 << 20)
    tree = tree_of(project)
    tracemalloc.start()
    try:
        with open(tmp_path / "upload", "w+b") as upload:
            upload.writelines(stream(tree, quietly))
            upload.seek(0)
            unpack(upload, store, tree.key, LIMIT)
        assert tracemalloc.get_traced_memory()[1] < 12 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("content", ["y", "longer", "", None])
def test_a_file_that_changed_since_it_was_hashed_is_refused(project, store, content):
    tree, file = tree_of(project), project / "model.py"
    file.unlink() if content is None else file.write_text(content)
    with pytest.raises(SpecError, match="changed while"):
        list(stream(tree, quietly))
    with pytest.raises(SpecError, match="changed while"):
        copy_in(tree, store, quietly)
    assert not os.listdir(store)


def tar_of(*members):
    data = b""
    for member in members:
        header = tarfile.TarInfo()
        for field, value in ({"name": member} if isinstance(member, str) else {"name": "a", **member}).items():
            setattr(header, field, value)
        data += header.tobuf(tarfile.PAX_FORMAT)
    return data + bytes(1024)


BAD_ARCHIVES = {
    "parent": (tar_of("a/../../../outside"), "relative and plain"),
    "dot": (tar_of("./a"), "relative and plain"),
    "nul": (tar_of({"pax_headers": {"path": "a\0b"}}), "relative and plain"),
    "long": (tar_of("n" * 256), "too long"),
    "deep": (tar_of("d/" * 200 + "a"), "too long"),
    "link": (tar_of({"type": tarfile.SYMTYPE, "linkname": ".."}), "not a regular file"),
    "hard link": (tar_of("b", {"type": tarfile.LNKTYPE, "linkname": "b"}), "not a regular file"),
    "device": (tar_of({"type": tarfile.CHRTYPE}), "not a regular file"),
    "folder": (tar_of({"type": tarfile.DIRTYPE}), "not a regular file"),
    "sparse": (tar_of({"pax_headers": {"GNU.sparse.map": "0,0", "GNU.sparse.size": "99"}}), "not a regular file"),
    "twice": (tar_of("a", "a"), "clashes"),
    "under a file": (tar_of("a", "a/b/c"), "clashes"),
    "over a folder": (tar_of("a/b", "a"), "clashes"),
    "too big": (tar_of({"size": LIMIT + 1}), "over the limit"),
    "too many": (tar_of(*"abcd"), "over 3 files"),
    "huge header": (tar_of({"pax_headers": {"comment": "c" * 300_000}}), "header is too long"),
    "cut short": (tar_of({"size": 5000}), "not a whole"),
    "no archive": (b"hello", "not a whole"),
    "other files": (tar_of("a"), "do not match"),
}


@pytest.mark.parametrize("case", BAD_ARCHIVES)
def test_a_bad_archive_leaves_nothing(case, store, monkeypatch):
    monkeypatch.setattr(archive, "MOST_FILES", 3)
    data, message = BAD_ARCHIVES[case]
    with pytest.raises(SpecError, match=message):
        unpack(io.BytesIO(data), store, "0" * 64, LIMIT)
    assert list(store.parent.rglob("*")) == [store]


def test_neither_a_name_nor_a_key_leads_out_of_the_store(store):
    with pytest.raises(SpecError, match="relative and plain"):
        unpack(io.BytesIO(tar_of(str(store.parent / "outside"))), store, "0" * 64, LIMIT)
    with pytest.raises(SpecError, match="64 lower-case hex"):
        unpack(io.BytesIO(tar_of()), store, "../outside", LIMIT)
    assert list(store.parent.rglob("*")) == [store]


def test_two_uploads_at_once_work_under_dot_names_and_give_one_tree(project, store):
    tree, seen = tree_of(project), []
    both_reading = threading.Barrier(2, action=lambda: seen.extend(os.listdir(store)), timeout=30)

    class Upload(io.BytesIO):
        def read(self, size):
            if not self.tell():
                both_reading.wait()
            return super().read(min(size, 100))

    uploads = [Upload(b"".join(stream(tree, quietly))) for _ in range(2)]
    with ThreadPoolExecutor(2) as threads:
        assert set(threads.map(lambda upload: unpack(upload, store, tree.key, LIMIT), uploads)) == {store / tree.key}
    assert [name[0] for name in seen] == [".", "."]
    assert os.listdir(store) == [tree.key]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git to compare with")
@pytest.mark.parametrize(
    "lines",
    [
        ["*.log", "!keep.log", "build/", "/top.txt", "docs/**/b.txt", "# a.txt", "\\#hash", "space.txt  ", "[", "a\\"],
        ["*", "!*/", "!*.py", "!docs/**"],
        ["data/*", "!data/keep.log", "build", "!build/a.txt", "**/deep/*.txt", "!/docs", "[a-b].tx?"],
        ["*.txt", "!docs", "!data/", "build/**", "!build/deep/", "!build/deep/b.txt"],
        ["/*", "!/model.py", "!/docs/", "docs/*/", "!above.bin"],
    ],
)
def test_the_code_is_what_git_would_list(tmp_path, lines):
    def git(*arguments):
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.run(["git", *arguments], cwd=project, env=env, capture_output=True, check=True).stdout

    files = ["a.txt", "b.txt", "top.txt", "x.log", "keep.log", "#hash", "space.txt", "m.py", "above.bin", "mine", "out"]
    folders = ["", "docs/", "docs/deep/", "build/", "build/deep/", "data/", "nested/", "nested/build/"]
    project = write(tmp_path / "apps" / "project", ["model.py", "docs/build", *(a + b for a in folders for b in files)])
    git("init", "--template=", str(tmp_path))
    write(tmp_path, {".gitignore": "*.bin\napps/project/data/out\n/out\n", ".git/info/exclude": "mine\n"})
    write(project, {".gitignore": "\N{BOM}" + "\r\n".join(lines), "nested/.gitignore": "!x.log\n/a.txt\n!mine\n!build"})
    assert code_of(project) == set(git("ls-files", "-z", "-o", "--exclude-standard").decode().split("\0")[:-1])


def test_ignore_files_outside_the_projects_repository_do_not_count(project, tmp_path):
    write(project, ["notes.txt", "mine"])
    write(tmp_path, {".gitignore": "*\n", ".git/info/exclude": "mine\n", ".git/worktrees/w/commondir": "../..\n"})
    assert code_of(project) == {"model.py", "notes.txt", "mine"}
    write(project, {".git": "gitdir: ../.git/worktrees/w\n"})
    assert code_of(project) == {"model.py", "notes.txt"}


def test_stokerignore_wins(project):
    write(project, ["weights.pt", "other.pt", "notes.md", "data/a/vocab.txt", "data/a/rows.csv", "data/b", ".env"])
    write(
        project,
        {".gitignore": "*.pt\ndata/\n!notes.md", ".stokerignore": "!weights.pt\n*.md\n!data/a/*.txt\n.*\n!.env"},
    )
    assert code_of(project) == {"model.py", "weights.pt", "data/a/vocab.txt"}


def test_clutter_and_weights_stay_out_of_the_code(project):
    write(project, [".git/HEAD", "a/__pycache__/m.pyc", "env/pyvenv.cfg", "env/lib/x", "mamba/conda-meta/history"])
    write(
        project, [".ruff_cache/x", ".env", "a/.env.local", "stoker.yaml", ".stoker.schema.json", "prod.yaml", "home/db"]
    )
    write(project, ["a/kept.py", "hf/config.json", "w/a.pt", "m.joblib", "pkg/net.py"])
    others = {
        "b": {"model": "./hf"},
        "c": {**CODE, "files": "w"},
        "d": {"model": "m.joblib"},
        "e": {"model": "pkg.net:Net", "files": "pkg"},
        "f": {**CODE, "files": "."},
    }
    assert code_of(project, [project / "prod.yaml", project / "home"], **others) == {
        "model.py",
        "a/kept.py",
        "pkg/net.py",
    }


def test_links_are_followed_without_loops(project, tmp_path):
    write(tmp_path, ["shared/util.py", "unrelated.txt"])
    links = {
        "lib": "../shared",
        "one.py": "../shared/util.py",
        "lib/back": project,
        "up": "..",
        "gone": "no",
        "me": "me",
    }
    for name, target in links.items():
        (project / name).symlink_to(target)
    os.mkfifo(project / "pipe")
    assert code_of(project) == {"model.py", "one.py", "lib/util.py"}


@pytest.mark.parametrize(
    ("settings", "has_code"),
    [
        ({}, False),
        ({"model": "m.onnx"}, False),
        ({"requirements": ["numpy>=2; os_name == 'posix'", "a @ https://example.com/a.whl"], "conda": ["zlib"]}, False),
        ({"model": "m.joblib"}, True),
        ({"model": "installed.module:Model"}, True),
        ({"setup": "make"}, True),
        ({"requirements": "requirements.txt"}, True),
        ({"conda": "environment.yml"}, True),
        ({"requirements": ["./pkg[fast]"]}, True),
        ({"requirements": ["a-1-py3-none-any.whl"]}, True),
    ],
)
def test_only_endpoints_that_may_use_the_code_get_it(project, settings, has_code):
    write(
        project, ["m.onnx", "m.joblib", "requirements.txt", "environment.yml", "pkg/setup.py", "a-1-py3-none-any.whl"]
    )
    pins, trees = gathered(project, a={"model": "hf:a/b", **settings})
    assert bool(pins["a"].code) == has_code
    assert set(trees) == {pin.key for pin in pins["a"].all()}


def test_all_mistakes_come_at_once_before_any_hashing(project, tmp_path):
    write(project, {".gitignore": "secret.py\ndist", "secret.py": "", "dist/a.whl": "", "requirements.txt": ""})
    write(project, {"m.pt": "x", "empty.onnx": "", "folder/readme": "x", "../out.py": ""})
    expected = {
        "modle.py:M": "Did you mean `model.py`?",
        "../out.py:M": "outside the project's folder",
        f"{project}/model.py:M": "write model.py",
        "secret.py:M": "`!secret.py` to .stokerignore",
        "secret:M": "is ignored",
        "owner/name": "write hf:owner/name",
        "m.pt": "not a kind of file",
        "empty.onnx": "is empty",
        "folder": "has no config.json",
    }
    endpoints = {f"e{index}": {"model": model} for index, model in enumerate(expected)}
    endpoints["a"] = {**CODE, "files": "nowhere", "requirements": "requirement.txt"}
    endpoints["b"] = {**CODE, "requirements": ["numpy", "./dist/a.whl"]}
    found = mistakes_in(project, **endpoints)
    for index, message in enumerate(expected.values()):
        assert message in found.pop((f"e{index}", "model"))
    assert "nowhere does not exist" in found.pop(("a", "files"))
    assert "`requirements.txt`" in found.pop(("a", "requirements"))
    assert "`!dist/a.whl`" in found.pop(("b", "requirements", 1))
    assert not found


def test_too_much_code_is_refused_with_its_largest_entries(project, monkeypatch):
    write(project, ["data/a", "data/b", "data/c"])
    os.truncate(project / "data/a", 300 << 20)
    (message,) = mistakes_in(project, a=CODE, b=CODE).values()
    assert all(part in message for part in ("limit is 256 MiB", "data/ (300 MiB)", ".stokerignore", "`files`"))
    os.truncate(project / "data/a", 0)
    monkeypatch.setattr(code, "_MOST_FILES", 3)
    assert "4 files, and the limit is 3. The largest: data/ (3)" in mistakes_in(project, a=CODE)["a",]


def test_a_tree_is_hashed_once_however_many_name_it(project):
    write(project, {"hf/config.json": "{}", ".gitignore": "hf"})
    endpoints = {f"e{index}": {"model": path} for index, path in enumerate(["hf", "./hf/", f"{project}/hf"] * 5)}
    reports = []
    pins, trees = gathered(
        project, progress=lambda *report: reports.append(report), remote={"model": "hf:a/b"}, **endpoints
    )
    assert len(reports) == len(trees) == 1
    assert pins.pop("remote") == Pins()
    assert {each.model.key for each in pins.values()} == set(trees)


HF_FILES = ["config.json", "model.safetensors", "1_Pooling/config.json"]
HF_EXTRAS = ["pytorch_model.bin", "onnx/model.onnx", "modeling.py", ".git/HEAD"]


@pytest.mark.parametrize(
    ("settings", "present", "taken"),
    [
        ({"model": "~/w"}, HF_FILES + HF_EXTRAS, HF_FILES),
        ({"model": "../w", "trust_remote_code": True}, HF_FILES + HF_EXTRAS, [*HF_FILES, "modeling.py"]),
        ({"model": "../w"}, ["MLmodel", "code/a.py", "m.onnx", ".x/y"], ["MLmodel", "code/a.py", "m.onnx", ".x/y"]),
        ({**CODE, "files": "~/w"}, ["a.pth", "b/c.py", ".git/HEAD", ".env", "home/db"], ["a.pth", "b/c.py"]),
        ({**CODE, "files": "~/w/a.pth"}, ["a.pth", "b.pth"], ["a.pth"]),
    ],
)
def test_weights_are_the_files_that_the_model_uses(project, tmp_path, monkeypatch, settings, present, taken):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path / "w", present)
    spec = parse_endpoint(settings)
    pin, tree = weights(spec.files or spec.model, spec, project, not spec.files, quietly, [tmp_path / "w" / "home"])
    assert names(tree) == set(taken)
    assert (pin.key, pin.size, pin.entry) == (tree.key, len(taken), "a.pth" if len(taken) == 1 else "")


def test_an_onnx_model_brings_its_external_data(project):
    locations = "".join(f"\x0a\x08location\x12{chr(len(name))}{name}" for name in ("m.data", "../model.py", "missing"))
    write(project, {"net/m.onnx": locations, "net/m.data": "x", "net/labels.txt": "x"})
    pins, trees = gathered(project, a={"model": "net/m.onnx"})
    assert (pins["a"].model.entry, names(trees[pins["a"].model.key])) == ("m.onnx", {"m.onnx", "m.data"})
    assert code_of(project, b={"model": "net/m.onnx"}) == {"model.py", "net/labels.txt"}
