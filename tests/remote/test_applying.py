"""Private models, from the file to an answer."""

import pytest

from tests.remote.conftest import FLOWERS, MLFLOWS_ADVICE, save_classifier


@pytest.mark.slow
def test_files_in_a_bucket_are_pinned_at_apply_and_need_no_network_afterwards(stack, bucket):
    bucket.put({"ranker/label.txt": b"first"})
    stack.start().write_model(answer="self.label", loading="self.label = open(path + '/label.txt').read()")
    env = {"AWS_ENDPOINT_URL": bucket.credentials.pop("AWS_ENDPOINT_URL")}
    for name, value in bucket.credentials.items():
        stack.client.set_secret(name, value)
    stack.apply(a={"files": f"{bucket.url}/ranker/", "env": env, "secrets": list(bucket.credentials)})
    bucket.put({"ranker/label.txt": b"second"})
    assert stack.predict("a") == "first"
    assert "~ update endpoint a\n      files: " in stack.apply()
    assert stack.predict("a") == "second"

    bucket.client.delete_object(Bucket=bucket.name, Key="ranker/label.txt")
    assert "endpoints.a.files: " in stack.apply(code=1)
    stack.kill()
    assert stack.start().predict("a") == "second"
    stack.run("rollback", "a")
    assert stack.predict("a") == "first"


@pytest.mark.slow
@MLFLOWS_ADVICE
@pytest.mark.thorough
def test_a_registrys_alias_is_followed_by_apply_and_by_nothing_else(stack, registry):
    registry.register("served", ("small", "large"), alias="champion")
    save_classifier(stack.project / "saved", ("low", "high"))
    stack.start().apply(a={"model": "mlflow:served@champion", "env": registry.credentials}, b={"model": "saved"})
    registry.register("served", ("tiny", "huge"), alias="champion")
    assert [stack.predict(name, FLOWERS[1]) for name in "ab"] == ["large", "high"]
    assert "model: version 1 -> version 2" in stack.apply()
    assert stack.predict("a", FLOWERS[1]) == "huge"
    assert stack.client.workload("a").pids["template"]
