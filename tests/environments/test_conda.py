import io
import json
import shutil
import sys
import tarfile
from hashlib import sha256

import pytest

from stoker.host.envs.recipe import SERVERS_PYTHON
from stoker.spec.errors import SpecError
from tests.environments.conftest import printed

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba"),
]


@pytest.fixture
def channel(site):
    """Its `python` makes the prefix a virtual environment of this one."""
    packages = {
        ("python", SERVERS_PYTHON): {
            "bin/.python-post-link.sh": f'"{sys.executable}" -m venv --without-pip "$PREFIX"',
        },
        ("pip", "1"): {"share/pip": ""},
        ("greeter", "1"): {"etc/conda/activate.d/greeter.sh": 'export GREETING="hello from $CONDA_PREFIX"'},
    }
    folder, records = site.folder / "channel/noarch", {}
    folder.mkdir(parents=True)
    for (name, version), files in packages.items():
        record = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
        path = folder / f"{name}-{version}-0.tar.bz2"
        with tarfile.open(path, "w:bz2") as archive:
            for file, text in {**files, "info/index.json": json.dumps(record), "info/files": "\n".join(files)}.items():
                entry = tarfile.TarInfo(file)
                entry.size = len(text.encode())
                archive.addfile(entry, io.BytesIO(text.encode()))
        records[path.name] = {**record, "size": path.stat().st_size, "sha256": sha256(path.read_bytes()).hexdigest()}
    (folder / "repodata.json").write_text(json.dumps({"info": {"subdir": "noarch"}, "packages": records}))
    return folder.parent.as_uri()


def test_an_environment_file_with_pip_requirements_and_setup_on_top(site, channel):
    text = (
        f"channels: [{channel}, nodefaults]\ndependencies:\n- greeter\n- pip: [-r more.txt]\nvariables: {{MODE: 1.10}}"
    )
    files = {"conda/environment.yml": text.replace("\n", "\r\n"), "conda/more.txt": "alpha"}
    setup = ('echo "$GREETING" > "$CONDA_PREFIX/said"',)
    environment = site.ensure(files, conda="conda/environment.yml", requirements=("alpha<2",), setup=setup)
    prefix = environment.python.parent.parent
    assert printed(environment, "import alpha, msgspec; print(alpha.version)") == "1.0"
    assert (prefix / "said").read_text().strip() == environment.variables["GREETING"] == f"hello from {prefix}"
    assert (environment.variables["CONDA_PREFIX"], environment.variables["MODE"]) == (str(prefix), "1.10")


def test_a_list_of_packages_comes_from_the_channels_of_condarc(site, channel):
    (site.folder / "home").mkdir()
    (site.folder / "home/.condarc").write_text(f"channels: [{channel}, nodefaults]")
    assert "GREETING" in site.ensure(conda=("greeter",)).variables
    with pytest.raises(SpecError, match=r"(?s)greeter.*Check the names"):
        site.ensure(conda=("greeter=2",))
