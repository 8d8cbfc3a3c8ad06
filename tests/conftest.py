import gc
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hypothesis
import pytest

from tests.harness import Server, write_model
from tests.server.stack import Stack

# Before any Hugging Face library is imported. tests/hub_models.py has fetched the models.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1")
for name in ("STOKER_URL", "STOKER_TOKEN", "HF_TOKEN"):
    os.environ.pop(name, None)
if not os.environ.get("STOKER_TEST_LIVE"):  # so no SDK finds an account, or asks a metadata address for one
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "CLOUDSDK_", "DATABRICKS_"))]:
        del os.environ[name]
    os.environ.pop("SSH_AUTH_SOCK", None)
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true", CLOUDSDK_CONFIG=os.devnull)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "DATABRICKS_CONFIG_FILE"):
        os.environ[name] = os.devnull
# Or each of hundreds of servers would compile whatever has no bytecode yet.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# `nohup` and `&` ignore these. The commands that tests signal would inherit that, but they do not inherit a handler.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector from walking through torch and the other imports again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    """In scripts/test-engines, each group runs on one worker."""
    for item in items:
        engine = item.callspec.params.get("engine") if hasattr(item, "callspec") else None
        if engine == "podman" and not item.get_closest_marker("engines_differ"):
            item.add_marker(pytest.mark.repeated)
        if item.get_closest_marker("kube"):  # the first ones wait for the runtime image to be built
            item.add_marker(pytest.mark.timeout(600))
        elif item.get_closest_marker("cluster"):  # a scheduler sees every test's nodes
            item.add_marker(pytest.mark.xdist_group("cluster"))
        elif engine == "podman" or "podman" in item.fixturenames:  # other work can kill a build of Podman 4.3
            item.add_marker(pytest.mark.xdist_group("podman"))
        elif item.path.name == "test_image_contracts.py":  # so that its image is built once
            item.add_marker(pytest.mark.xdist_group("contracts"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("STOKER_TEST_NO_SKIPS") and {"engine", "kube", "machine"} & set(item.keywords):
        report.outcome, report.longrepr = (
            "failed",
            f"STOKER_TEST_NO_SKIPS is set, and it was skipped: {report.longrepr}",
        )
    if report.failed and report.when == "call":
        report.sections += _last_words(item.funcargs)
    return report


def _last_words(fixtures):
    """A wait that gave up does not say how far the server had got."""
    for name, fixture in fixtures.items():
        if isinstance(stack := getattr(fixture, "stack", fixture), (Stack, Server)) and stack.process:
            yield f"The terminal of {name}, at {time.strftime('%T')}", "\n".join(stack.terminal.splitlines()[-15:])


@pytest.fixture
def launch(tmp_path):
    """Starts a server in tmp_path, for a model's name or its source code. On the CPU, unless --gpu is given."""
    servers = []

    def start(model, *options, env=None):
        model = write_model(tmp_path, model) if "\n" in model else model
        servers.append(Server(tmp_path, model, "--gpu", "0", "--threads", "1", *options, env=env))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def serve(launch):
    return lambda *arguments, **options: launch(*arguments, **options).ready()


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    """Stand-ins for NVIDIA's libraries. Those of a driver that lists no processes are in its folder `old`."""
    if not shutil.which("cc") and not os.environ.get("CI"):
        pytest.skip("the stand-in driver needs a C compiler")
    folder = tmp_path_factory.mktemp("standins")
    (folder / "old").mkdir()
    for source, library, *options in (
        ("nvml.c", folder / "libnvidia-ml.so.1"),
        ("nvml.c", folder / "old" / "libnvidia-ml.so.1", "-DOLD_DRIVER"),
        ("cuda.c", folder / "libcuda.so.1"),
    ):
        path = Path(__file__).parent / "standins" / source
        soname = f"-Wl,-soname,{library.name}"
        subprocess.run(["cc", "-shared", "-fPIC", soname, *options, path, "-o", library], check=True)
    return folder


@pytest.fixture
def stack(tmp_path, monkeypatch):
    """A home and a project, in which commands run. `start` starts its server."""
    stack = Stack(tmp_path)
    monkeypatch.setenv("STOKER_HOME", str(stack.home))
    monkeypatch.chdir(stack.project)
    yield stack
    stack.close()


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(16)
    yield pool
    pool.shutdown(wait=False)  # after a failure, they end when the server does
