"""mlflow: names, against a real MLflow server."""

from http.server import BaseHTTPRequestHandler

import pytest

from stoker.host.mlflow_folder import own_needs
from stoker.host.remote.errors import Unreachable
from stoker.spec.errors import SpecError
from stoker.worker.models.mlflow import PyFunc
from tests.remote.conftest import FLOWERS, MLFLOWS_ADVICE, files_in, serving

pytestmark = [pytest.mark.slow, MLFLOWS_ADVICE]


class Locked(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(401, explain=f"Not for {self.headers['Authorization']}")

    def log_message(self, *_):
        pass


def test_an_alias_is_pinned_to_the_version_that_it_had(downloads, registry):
    downloads.credentials = registry.credentials
    registry.register("flowers", alias="champion")
    pin = downloads.pin("mlflow:flowers@champion")
    assert (pin.version, downloads.pin("mlflow:flowers/1"), downloads.left()) == ("version 1", pin, [])
    registry.register("flowers", labels=("tiny", "huge"), alias="champion")
    moved = downloads.pin("mlflow:flowers@champion")
    assert (moved.version, moved.key != pin.key) == ("version 2", True)
    folder = downloads.fetch("mlflow:flowers@champion", pin)
    assert (sum(map(len, files_in(folder).values())), own_needs(folder)) == (pin.size, None)
    assert list(PyFunc(str(folder)).predict(FLOWERS, {})) == ["small", "large"]


def test_a_wrong_name_is_answered_with_those_that_exist(downloads, registry):
    downloads.credentials = registry.credentials
    registry.register("trees", alias="champion")
    with pytest.raises(SpecError, match=r"no alias 'best'\. Its versions: 1\. Its aliases: champion"):
        downloads.pin("mlflow:trees@best")
    with pytest.raises(SpecError, match=r"no model 'tree'\. It has: .*trees"):
        downloads.pin("mlflow:tree/1")


def test_a_registry_that_refuses_is_told_from_one_that_is_down(downloads, closed_url):
    with serving(Locked) as server:
        downloads.credentials = {"MLFLOW_TRACKING_URI": server.url, "MLFLOW_TRACKING_TOKEN": "t0ken-of-ours"}
        with pytest.raises(SpecError, match="MLFLOW_TRACKING_TOKEN") as refusal:
            downloads.pin("mlflow:trees/1")
    assert "t0ken" not in str(refusal.value)
    downloads.credentials = {"MLFLOW_TRACKING_URI": closed_url, "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
    with pytest.raises(Unreachable):
        downloads.pin("mlflow:trees/1")
