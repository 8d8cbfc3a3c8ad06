"""`stoker build` on real engines."""

import io
import json
import shutil
import tarfile
from hashlib import sha256

import pytest

from tests.environments.wheels import write_torch, write_wheel
from tests.images.engines import PASSWORD, SECRET, Builder, Container, PrivateIndex, everything_in
from tests.images.harness import MODEL, TRIPLER

pytestmark = pytest.mark.engine


@pytest.fixture
def builder(engine, tmp_path):
    return Builder(tmp_path, engine)


@pytest.fixture
def dockers(docker, tmp_path):
    """For what happens inside a build, which is the same on both engines."""
    return Builder(tmp_path, docker)


def test_secrets_are_in_no_layer_an_edit_reuses_the_layers_and_the_image_is_pushed(builder, tmp_path):
    write_wheel(builder.wheels, "pydantic", "0.1")  # far older than the server's
    setup = ['echo "using $KEY"', 'echo "${#KEY}" > /usr/local/share/length', "echo kept > ~/downloaded"]
    with PrivateIndex(builder.wheels) as index:
        keys = {"requirements": ["pydantic==0.1"], "secrets": ["KEY"], "setup": setup, "settings": index.settings}
        output = builder.build(**keys).output
    assert "using ***" in output
    everything = everything_in(builder.engine, builder.tag, tmp_path) + output.encode()
    assert [text.encode() in everything for text in (SECRET, PASSWORD, "self.factor")] == [False, False, True]

    before = builder.layers()
    result = builder.build("--push", files=TRIPLER | {"model.py": MODEL.replace("self.factor *", "-")}, **keys)
    after = builder.layers()
    assert (after[:-2], len(after)) == (before[:-2], len(before))

    builder.engine.run("rmi", builder.tag)
    container = Container(builder.engine, result.stdout.strip())
    try:
        assert container.ready().predict([1]) == [-1]
        facts = (
            "__import__('pydantic').version, os.getuid(), os.popen('cat /usr/local/share/length ~/downloaded').read()"
        )
        assert container.predict(facts) == ["0.1", 10001, f"{len(SECRET)}\nkept\n"]
    finally:
        container.remove()


@pytest.mark.thorough
def test_torch_suits_the_card_and_without_one_the_container_fails(dockers):
    for version, cuda in [("2.14.1", "13.0"), ("2.10.0", "12.8"), ("2.13.0+cpu", None)]:
        write_torch(dockers.wheels, version, cuda)
    installed = "from importlib.metadata import version; print(version('torch'))"
    dockers.build(requirements=["torch"], gpu="V100")
    assert dockers.python(installed) == "2.10.0"
    container = Container(dockers.engine, dockers.tag)
    try:
        assert container.exit_code() == 1
        assert "is to run on a GPU, and the container has none" in container.log()
    finally:
        container.remove()

    assert "needs driver 580 or later" in dockers.build(requirements=["torch>2.13.0"], gpu="L4").output


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"requirements": ["missing"]}, "Correct the names and versions"),
        ({"secrets": ["KEY"], "setup": "echo $KEY > ~/.netrc"}, "KEY was written to /home/stoker/.netrc"),
    ],
)
def test_a_failure_inside_the_build_ends_with_its_cause_and_fix(dockers, keys, words):
    output = dockers.build(code=1, **keys).output
    assert words in output.partition("\nError: ")[2]
    assert dockers.engine.run("images", "--quiet", dockers.tag) == ""


@pytest.mark.thorough
def test_a_conda_environment_is_active_in_the_image(dockers):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    packages = {  # this `python` makes the prefix a virtual environment of the base's
        "python": {"bin/.python-post-link.sh": '/usr/bin/python3 -m venv --without-pip "$PREFIX"'},
        "pip": {"share/pip": ""},
        "greeter": {"etc/conda/activate.d/greeter.sh": "export GREETING=hello"},
    }
    folder, records = dockers.project / "channel/noarch", {}
    folder.mkdir(parents=True)
    for name, files in packages.items():
        record = {"name": name, "version": "3.11", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
        path = folder / f"{name}-3.11-0.tar.bz2"
        with tarfile.open(path, "w:bz2") as archive:
            for file, text in {**files, "info/index.json": json.dumps(record), "info/files": "\n".join(files)}.items():
                entry = tarfile.TarInfo(file)
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        records[path.name] = {**record, "size": path.stat().st_size, "sha256": sha256(path.read_bytes()).hexdigest()}
    (folder / "repodata.json").write_text(json.dumps({"info": {"subdir": "noarch"}, "packages": records}))
    files = TRIPLER | {"environment.yml": "channels: [./channel, nodefaults]\ndependencies: [greeter]"}
    dockers.build(files=files, conda="environment.yml", python="3.11")
    container = Container(dockers.engine, dockers.tag)
    try:
        assert container.ready().predict("os.environ['GREETING']") == "hello"
    finally:
        container.remove()
