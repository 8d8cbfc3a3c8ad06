"""A cluster with fewer GPUs than are asked for."""

import pytest

from tests.harness import wait_for
from tests.kube.cluster import scarce_gpus

pytestmark = pytest.mark.kube


def test_one_gpu_serves_a_rollout_another_endpoint_and_a_job_in_turn(lab):
    lab.pool["gpu_resource"] = scarce_gpus(node_2=1)
    lab.start().apply(first={"gpu": 1})

    with lab.traffic("first") as answers:
        wait_for(lambda: answers)
        lab.write_model(answer="2")
        assert "deferred" not in lab.apply()
        wait_for(lambda: answers[-1] == ("first", 2))
        lab.write(first={"gpu": 1, "env": {"TRIED": "yes"}})
        assert "`stoker promote first` swaps the two" in " ".join(lab.run("apply", "--canary", "10").split())
        assert "revision 3 is running" in lab.run("promote", "first")
    assert {answer for _, answer in answers} == {1, 2}
    assert "asleep to make room for another of its revisions" in lab.run("events", "first")

    first = {"gpu": 1, "env": {"TRIED": "yes"}}
    lab.write(first=first, second={"gpu": "1GiB"}, jobs={"train": {"run": "true", "gpu": 1}})
    lab.apply()
    assert lab.predict("second") == 2
    assert lab.states()["first"] == "sleeping"

    lab.run("run", "train")  # the shared card's pod goes long before `stop_after`
    assert "asleep to make room for train" in lab.run("events", "second")
    assert lab.predict("first") == 2

    for name in ("first", "second", "train"):
        lab.run("rm", name)
    lab.run("server", "stop")  # before the depot's time has come
    wait_for(lambda: not lab.namespace.left_by_stoker())


def test_an_endpoint_that_is_kept_running_keeps_its_gpu(lab):
    lab.pool["gpu_resource"] = scarce_gpus(node_1=1)
    kept = {"gpu": 1, "replicas": {"min": 1}}
    lab.start().apply(kept=kept)
    pods = lab.client.workload("kept").pods

    lab.apply(kept=kept, other={"gpu": 1})
    other = lab.until("other", lambda workload: workload.rollout.state == "deferred")
    assert other.state == "starting"
    assert lab.client.workload("kept").pods == pods

    member = {"STOKER_TOKEN": lab.client.create_token("ana", "member", gpu_limit=1)}
    lab.write(theirs={"gpu": 1, "replicas": {"max": 2}})
    assert "could hold 2 cards at once" in lab.run("apply", env=member, code=1)

    lab.run("stop", "kept")
    assert lab.predict("other") == 1
