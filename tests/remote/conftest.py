"""Real servers on loopback that models can be fetched from, and a way to fetch from them."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer

import httpx
import pytest

from stoker.host.remote.fetcher import Fetcher, Wanted
from stoker.spec.model import parse_files
from tests.harness import wait_for

# No SDK may ask a cloud's metadata service, read this machine's logins or send telemetry.
for variable in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "MLFLOW_"))]:
    del os.environ[variable]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    NO_GCE_CHECK="true",
    MLFLOW_DISABLE_TELEMETRY="true",
)

MLFLOWS_ADVICE = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:Operation with range")
FLOWERS = [{"length": 1.0, "petals": 1}, {"length": 9.0, "petals": 7}]


class Downloads:
    """A Fetcher for tests that don't await."""

    def __init__(self, store):
        self.store = store
        self.fetcher = Fetcher(store)
        self.credentials = {}
        self.reports = []

    def report(self, *report):
        self.reports.append(report)

    def pin(self, address, is_model=True, **options):
        wanted = Wanted(parse_files(address), is_model, **options)
        return asyncio.run(self.fetcher.pin(wanted, self.credentials, self.report))

    def fetching(self, address, pin, is_model=True, **options):
        return self.fetcher.fetch(Wanted(parse_files(address), is_model, **options), pin, self.credentials, self.report)

    def fetch(self, address, pin=None, **options):
        return asyncio.run(self.fetching(address, pin or self.pin(address, **options), **options))

    def left(self):
        return sorted(path.name for path in self.store.glob("*"))


@pytest.fixture
def downloads(tmp_path):
    return Downloads(tmp_path / "downloads")


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def serving(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # a caller that hangs up is no error here
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def closed_url():
    """A port that is ours, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


class Bucket:
    def __init__(self, endpoint):
        import boto3

        keys = {"AWS_ACCESS_KEY_ID": "a-test-key", "AWS_SECRET_ACCESS_KEY": "a-test-secret"}
        self.credentials = {"AWS_ENDPOINT_URL": endpoint, **keys}
        self.name = f"models-{uuid.uuid4().hex[:8]}"
        self.url = f"s3://{self.name}"
        self.client = boto3.client(
            "s3", "us-east-1", endpoint_url=endpoint, **{name.lower(): value for name, value in keys.items()}
        )
        self.client.create_bucket(Bucket=self.name)

    def put(self, files, **options):
        for key, content in files.items():
            self.client.put_object(Bucket=self.name, Key=key, Body=content, **options)


@pytest.fixture
def bucket(s3_server):
    """A new, empty S3 bucket. `credentials` holds the variables that reach it."""
    return Bucket(s3_server)


def save_classifier(folder, labels=("small", "large")):
    """An MLflow folder with a scikit-learn model that gives FLOWERS these labels."""
    import mlflow.sklearn
    import pandas
    from sklearn.linear_model import LogisticRegression

    table = pandas.DataFrame(FLOWERS)
    mlflow.sklearn.save_model(
        LogisticRegression().fit(table, labels),
        str(folder),
        signature=mlflow.models.infer_signature(table, list(labels)),
        input_example=table,
        pip_requirements=["scikit-learn"],  # finding them out takes many seconds
    )
    return folder


class Registry:
    def __init__(self, url, scratch):
        from mlflow import MlflowClient

        self.credentials = {"MLFLOW_TRACKING_URI": url}
        self.client = MlflowClient(url, url)
        self._scratch = scratch

    def register(self, name, labels=("small", "large"), alias=None):
        """Adds a version of the model that `save_classifier` makes, and returns its number."""
        import mlflow

        mlflow.set_tracking_uri(self.credentials["MLFLOW_TRACKING_URI"])  # where mlflow-artifacts: addresses lead
        run = self.client.create_run("0").info
        self.client.log_artifacts(run.run_id, save_classifier(self._scratch / run.run_id, labels), "model")
        if not self.client.search_registered_models(f"name = '{name}'"):
            self.client.create_registered_model(name)
        number = self.client.create_model_version(name, f"{run.artifact_uri}/model", run.run_id).version
        if alias:
            self.client.set_registered_model_alias(name, alias, number)
        return number


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    """A real MLflow server on SQLite. It takes many seconds to start, so mark its tests as slow."""
    folder = tmp_path_factory.mktemp("mlflow")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [
        "--backend-store-uri",
        "sqlite:///mlflow.db",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    with open(folder / "log", "w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "mlflow", "server", *options],
            cwd=folder,
            env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

    def is_up():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False, timeout=60).is_success
        return False

    try:
        wait_for(is_up)
        yield Registry(f"http://127.0.0.1:{port}", folder)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
