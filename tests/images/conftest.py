import pytest

from tests.images.harness import Runtime, write_folder, write_project


@pytest.fixture
def project(tmp_path):
    return tmp_path / "shop"


@pytest.fixture(scope="session")
def tripler(tmp_path_factory):
    """A build folder."""
    keys = {"env": {"MODE": "a $b\n'c'", "SIZE": "small"}, "secrets": ["KEY"], "aliases": ["acme/tripler"]}
    return write_folder(write_project(tmp_path_factory.mktemp("tripler") / "shop", **keys))


@pytest.fixture
def run(tmp_path):
    started = []

    def start(folder, *arguments, **env):
        started.append(Runtime(folder, tmp_path, *arguments, **env))
        return started[-1]

    yield start
    for runtime in started:
        runtime.stop()
