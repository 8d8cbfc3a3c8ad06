"""The worker runs in models' own environments, whose Python may be older than the server's."""

import os
import shutil
import subprocess

import pytest

from tests.protocols.test_streams import whole

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:deprecated")]

MODEL = """
import sys

class Old:
    batch = 2

    def predict(self, instances):
        return [[float(part) for part in sys.version_info[:2]] for _ in instances]

    async def stream(self, instance):
        for word in instance.split():
            yield word
"""


def has_python_3_10():
    environment = {**os.environ, "PYENV_VERSION": "3.10"}
    return shutil.which("python3.10") and not subprocess.run(["python3.10", "-V"], env=environment).returncode


def test_every_kind_of_call_on_python_3_10(site):
    if not has_python_3_10():
        pytest.skip("needs python3.10")
    (site.stack.project / "old.py").write_text(MODEL)
    name, client = site.need("old", model="old.py:Old", python="3.10"), site.openai()
    assert site.http.post("/endpoints/old/predict", json={"instances": [0]}).json() == {"predictions": [[3, 10]]}
    assert whole(site, name, "a b") == [{"chunk": "a"}, {"chunk": "b"}, {"done": True}]
    assert client.completions.create(model=name, prompt="a b c", stop="c").choices[0].text == "ab"
    assert client.embeddings.create(model=name, input="a").data[0].embedding == [3, 10]
    table = site.http.post("/endpoints/old/invocations", json={"dataframe_records": [{"a": 1}]})
    assert table.json() == {"predictions": [[3, 10]]}
    tensor = {"name": "a", "datatype": "FP32", "shape": [1, 1], "data": [1]}
    assert site.http.post("/v2/models/old/infer", json={"inputs": [tensor]}).json()["outputs"][0]["data"] == [3, 10]
    assert site.http.get("/v2/models/old").json()["platform"] == "python"
    ear = site.need("old-ear", model="models.py:subtitle", python="3.10")
    assert client.audio.transcriptions.create(model=ear, file=b"a", response_format="srt").startswith("1\n00:00:00,000")
