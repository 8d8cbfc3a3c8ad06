import os
import ssl

import pytest
import trustme

from stoker.host.envs.pip_settings import pip_settings
from stoker.spec.errors import SpecError
from tests.environments.conftest import installed
from tests.environments.wheels import Index, write_wheel


@pytest.fixture
def index(site, monkeypatch):
    """/one has beta 1, /two has beta 2, and so on. pip is set to the first."""
    for name, version in [("one", "1"), ("two", "2"), ("three", "3")]:
        write_wheel(site.folder / "indexes" / name, "beta", version)
    with Index(site.folder / "indexes") as index:
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/one")
        yield index


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


def test_pips_settings_have_pips_precedence(tmp_path):
    variables = {"HOME": str(tmp_path), "XDG_CONFIG_DIRS": str(tmp_path / "etc")}

    def index_url(**more):
        return pip_settings({**variables, **more}).get("index-url")

    machine = tmp_path / "etc/pip/pip.conf"
    write(machine, "[global]\nindex-url = machine\n[download]\nindex-url = other")
    write(tmp_path / ".pip/pip.conf", "[global]\nindex_url = legacy")
    assert index_url() == "legacy"
    write(tmp_path / ".config/pip/pip.conf", "[global]\nindex-url: user%40")
    assert index_url() == index_url(PIP_INDEX_URL="") == "user%40"
    assert index_url(PIP_CONFIG_FILE=write(tmp_path / "named", "[global]\nindex-url = named")) == "named"
    assert index_url(PIP_CONFIG_FILE=write(tmp_path / "empty", "")) != "user%40"
    assert index_url(PIP_CONFIG_FILE=os.devnull) is None
    write(machine, "[install]\nindex-url = install")
    assert index_url() == "install"
    assert index_url(PIP_INDEX_URL="variable") == "variable"
    write(machine, "index-url = https://me:hunter22@example.com")
    with pytest.raises(SpecError, match=r"not a valid pip\.conf") as error:
        index_url()
    assert "hunter22" not in str(error.value)


def test_pip_conf_with_the_best_version_across_indexes_under_its_constraints(site, index, monkeypatch):
    pins = write(site.folder / "pins.txt", "beta<3")
    text = f"[global]\nconstraint = {pins}\nextra-index-url =\n  {index.url}/one\n  {index.url}/three\n  /nowhere"
    monkeypatch.setenv("PIP_CONFIG_FILE", write(site.folder / "pip.conf", text))
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/two")
    assert installed(site.ensure(requirements=("beta",)))["beta"] == "2"
    assert "Ignoring /nowhere, which does not exist" in site.output


def test_no_index_asks_no_index(site, index):
    with pytest.raises(SpecError, match="beta"):
        site.ensure(requirements=("--no-index", "beta"), env={"PIP_EXTRA_INDEX_URL": f"{index.url}/two"})
    assert not index.requests


def test_a_secret_opens_the_files_index_and_is_neither_shown_nor_kept(site, index):
    index.login = "me:hunter22"
    lines = (f"--index-url {index.url.replace('//', '//me:${TOKEN}@')}/two", "beta")
    with pytest.raises(SpecError, match="credentials") as error:
        site.ensure(requirements=lines, secrets={"TOKEN": "hunter23"})
    environment = site.ensure(requirements=lines, secrets={"TOKEN": "hunter22"})
    assert installed(environment)["beta"] == "2"
    assert "hunter2" not in f"{error.value} {site.output} {environment}"
    assert not any(
        b"hunter2" in path.read_bytes() for path in site.store.rglob("*") if path.is_file() and not path.is_symlink()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("server", "endpoint", "files", "version"),
    [
        ({}, {}, {}, "1"),
        ({"UV_DEFAULT_INDEX": "URL/two"}, {}, {}, "2"),
        ({"UV_INDEX_URL": "URL/two"}, {"PIP_INDEX_URL": "URL/three"}, {}, "3"),
        ({"UV_DEFAULT_INDEX": "URL/two"}, {"UV_INDEX_URL": "URL/three"}, {}, "3"),
        ({}, {}, {"uv.toml": '[[index]]\nurl = "URL/two"\ndefault = true'}, "2"),
        ({}, {}, {"pyproject.toml": '[tool.uv.pip]\nindex-url = "URL/two"'}, "2"),
        ({}, {}, {"uv.toml": 'index-url = "URL/three"', "r.txt": "-i URL/two\nbeta"}, "2"),
        ({"PIP_EXTRA_INDEX_URL": "URL/three"}, {}, {"r.txt": "-i URL/two\nbeta"}, "2"),
        ({}, {}, {"r.txt": "--extra-index-url=URL/two\nbeta"}, "2"),
        ({"UV_INDEX_STRATEGY": "first-index", "PIP_EXTRA_INDEX_URL": "URL/two URL/three"}, {}, {}, "2"),
        ({"PIP_EXTRA_INDEX_URL": "URL/two URL/three"}, {"UV_CONSTRAINT": "c.txt"}, {"c.txt": "beta<3"}, "2"),
    ],
)
def test_whose_index_wins(site, index, monkeypatch, server, endpoint, files, version):
    def placed(texts):
        return {name: text.replace("URL", index.url) for name, text in texts.items()}

    for name, value in placed(server).items():
        monkeypatch.setenv(name, value)
    environment = site.ensure(placed({"r.txt": "beta", **files}), requirements="r.txt", env=placed(endpoint))
    assert installed(environment)["beta"] == version


@pytest.mark.slow
def test_the_users_uv_toml_is_read_but_not_a_project_above_the_home(site, index):
    write(site.folder / "home/.config/uv/uv.toml", f'index-url = "{index.url}/two"')
    write(site.folder / "uv.toml", f'index-url = "{index.url}/three"')
    assert installed(site.ensure(requirements=("beta",)))["beta"] == "2"


@pytest.mark.slow
def test_a_wheel_folder_in_the_project_and_pre_releases(site):
    wheel = write_wheel(site.folder / "made", "alpha", "3.0rc1")
    files = {f"my, wheels/{wheel.name}": wheel.read_bytes()}
    assert installed(site.ensure(files, requirements=("-f 'my, wheels'", "alpha")))["alpha"] == "2.0"
    assert installed(site.ensure(files, requirements=("--pre -f 'my, wheels'", "alpha")))["alpha"] == "3.0rc1"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "env"), [({}, {"PIP_FIND_LINKS": "house"}), ({"uv.toml": '[pip]\nfind-links = ["house"]'}, {})]
)
def test_a_wheel_folder_that_a_setting_names_is_followed(site, wheelhouse, files, env):
    files = {**files, **{f"house/{wheel.name}": wheel.read_bytes() for wheel in wheelhouse.iterdir()}}
    for version in ("1", "2"):
        wheel = write_wheel(site.folder / "made", "beta", version)
        files[f"house/{wheel.name}"] = wheel.read_bytes()
        assert installed(site.ensure(files, requirements=("beta",), env=env))["beta"] == version


@pytest.mark.parametrize("text", ["[tool.uv", '[tool.uv]\nindex = "https://example.com"', "tool = 1"])
def test_broken_settings_for_uv_are_named(site, text):
    with pytest.raises(SpecError, match=r"pyproject\.toml (is|are) not valid"):
        site.ensure({"pyproject.toml": text})


@pytest.mark.slow
def test_a_wrong_hash_is_refused(site):
    with pytest.raises(SpecError, match="differs from the one that was locked"):
        site.ensure(requirements=("--require-hashes", f"alpha==1.0 --hash=sha256:{'0' * 64}"))


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["PIP_CERT", "PIP_TRUSTED_HOST"])
def test_an_index_with_a_certificate_of_its_own(site, index, monkeypatch, setting):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    index.socket = context.wrap_socket(index.socket, server_side=True)
    monkeypatch.setenv("PIP_INDEX_URL", f"https://127.0.0.1:{index.server_port}/one")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with pytest.raises(SpecError, match="PIP_CERT"):
        site.ensure(requirements=("beta",))
    certificate = write(site.folder / "authority.pem", authority.cert_pem.bytes().decode())
    monkeypatch.setenv(setting, certificate if setting == "PIP_CERT" else f"127.0.0.1:{index.server_port}")
    assert installed(site.ensure(requirements=("beta",)))["beta"] == "1"
