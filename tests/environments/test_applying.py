"""A model's own environment, from the file to an answer."""

import pytest


@pytest.mark.usefixtures("site")
def test_an_environment_is_built_once_holds_none_of_the_servers_packages_and_a_bad_one_changes_nothing(stack):
    def builds():
        return stack.run("logs", "a", "-n", "9999").count("Building the environment")

    answer = "[version('alpha'), bool(find_spec('fastapi') or find_spec('stoker')), {}]"
    loading = "global version, find_spec; from importlib.metadata import version; from importlib.util import find_spec"
    (stack.project / "requirements.txt").write_bytes("alpha==1.0\r\n".encode("utf-16"))
    stack.start().write_model(answer.format(1), loading)
    stack.apply(a={"requirements": "requirements.txt"})
    assert stack.predict("a") == ["1.0", False, 1]
    stack.write_model(answer.format(2), loading)
    stack.apply()
    stack.kill()
    assert (stack.start().predict("a"), builds()) == (["1.0", False, 2], 1)

    assert "keeps serving" in stack.apply(a={"requirements": ["alpha==9"]}, code=1)
    stack.apply(a={"requirements": ["alpha==2.0"]})
    assert stack.predict("a") == ["2.0", False, 2]
    uses = [entry["use"] for entry in stack.json("disk", "--prune")["entries"] if entry["kind"] == "environment"]
    assert sorted(uses) == ["in use", "rollback"]
