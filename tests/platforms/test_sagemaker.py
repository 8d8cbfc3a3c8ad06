"""Through a real server and the command line, against moto."""

import base64
import io
import json
import re
import secrets
import tarfile
import time
from datetime import UTC, datetime, timedelta

import pytest

from stoker.core.hosted.limits import limits_at
from stoker.core.hosted.sagemaker import WITHOUT_CARDS, hourly_price, machine_for, refusals_of
from stoker.core.hosted.sagemaker_steps import Act, End, Seen, Stage, Wait, next_step
from stoker.core.pods.objections import Weight
from stoker.core.schedules.duty import Override
from stoker.facts.machines import machines
from stoker.home import Home
from stoker.pools.platforms.sagemaker.records import still_billing
from stoker.spec.errors import SpecError
from stoker.spec.notebook import read_notebook
from stoker.spec.pools import read_pool
from tests.clouds.aws import ALWAYS
from tests.clouds.aws_sagemaker import ROLE, Notebooks, model
from tests.clouds.spending import spent
from tests.harness import wait_for
from tests.notebooks.lab import Lab

POOL = {"kind": "sagemaker", "region": "us-east-1", "role": ROLE}


def parcel_of(script):
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(re.search(r"<<'END'.*\n(.*)", script)[1]))) as archive:
        return {each.name: archive.extractfile(each).read().decode() for each in archive if each.isfile()}


def words(text):
    return " ".join(text.split())


@pytest.mark.slow
def test_a_notebook_from_apply_to_purge(stack):
    sagemaker = Notebooks()
    aws = sagemaker.aws
    stack.start(env=aws.env)
    (stack.project / "requirements.txt").write_text("nvtabular==23.8\n")

    def apply(pool=None, code=0, others=None, **keys):
        notebook = {"pool": "lab", "gpu": "L4", "requirements": "requirements.txt", **keys}
        stack.write(
            json.dumps({"pools": {"lab": POOL | (pool or {})}, "notebooks": {"eda": notebook}, **(others or {})})
        )
        return words(stack.run("apply", code=code))

    def events():
        return words(stack.run("events", "eda"))

    def until_pending():
        return wait_for(lambda: next((each for each in sagemaker.instances if each.status == "Pending"), None))

    # Nothing is made for what can't work.
    sagemaker.denied = {"sagemaker:StopNotebookInstance"}
    assert "is denied sagemaker:StopNotebookInstance" in apply(code=1)
    sagemaker.denied = set()
    assert "runs only notebooks" in apply(code=1, others={"jobs": {"train": {"pool": "lab", "run": "true"}}})
    assert "16,384 characters" in apply(code=1, env={"LONG": secrets.token_hex(6000)})
    assert "eda: ml.g6.xlarge on SageMaker" in apply(sleep_after="20m")
    assert not sagemaker.instances

    # A visit starts it. The server dies before it hears that the instance has been made.
    creating = aws.hold("CreateNotebookInstance", after=True)
    assert not stack.client.cost("7d", pool="lab").gpu_hours.total
    began = time.time()
    stack.client.start("eda")
    creating.wait()
    stack.kill()
    creating.release()
    stack.start(env=aws.env)
    (instance,) = sagemaker.instances
    parcel = parcel_of(sagemaker.script(instance))
    assert "nvtabular==23.8" in parcel["requirements.txt"]
    assert [json.loads(parcel["plan.json"])[key] for key in ("idle_limit", "ends_at")] == [1200, None]
    sagemaker.come_up(instance, "installing")
    wait_for(lambda: "its kernel to be installed" in words(stack.run("show", "eda")))
    sagemaker.report(instance, "failed No matching distribution found for nvtabular")
    stack.until_state("eda", "running")
    assert "No matching distribution" in stack.run("logs", "eda")
    lab = Lab(stack, "eda")
    assert wait_for(lambda: lab.ask("/").headers.get("location")).startswith(f"{aws.url}/stoker-eda-")
    assert len(aws.called("CreateNotebookInstance")) == 1

    # It stops itself while there is no server.
    stack.kill()
    sagemaker.report(instance, "idle 1200")
    instance.status, instance.last_modified_time = "Stopped", datetime.now(UTC).replace(tzinfo=None)
    stack.start(env=aws.env)
    wait_for(lambda: "went to sleep. Its instance had been idle for 20 min" in events())
    assert 0 < spent(stack, "lab", 0.8048)["eda"] < time.time() - began

    # Its hours start it as it is defined now, again after a failure, and tell it when they end.
    opens, closes = (datetime.now(UTC).replace(second=0, microsecond=0) + timedelta(hours=n) for n in (-1, 2))
    quota = aws.fail("StartNotebookInstance", "ResourceLimitExceeded", "No ml.p4d.24xlarge is allowed", times=ALWAYS)
    apply({"disk": "200GiB"}, code=1, gpu="A100:8", schedule=f"daily {opens:%H:%M}-{closes:%H:%M} UTC")
    wait_for(lambda: '"ml.p4d.24xlarge for notebook instance usage" is 0 or used up' in events())
    quota.release()
    stack.client.start("eda")
    sagemaker.fail(until_pending(), "Notebook Instance Lifecycle Config 'x' failed.")
    wait_for(lambda: "Its start-up script failed" in events())
    stack.client.start("eda")
    sagemaker.come_up(until_pending())
    stack.until_state("eda", "running")
    plan = json.loads(parcel_of(sagemaker.script(instance))["plan.json"])
    assert (instance.instance_type, instance.volume_size_in_gb, plan["idle_limit"]) == ("ml.p4d.24xlarge", 200, None)
    assert plan["ends_at"] == pytest.approx(closes.timestamp(), abs=60)

    # Longer hours reach it while it runs, and a server that stops says what it leaves on.
    starts, closes = len(aws.called("StartNotebookInstance")), closes + timedelta(hours=1)
    apply({"disk": "200GiB"}, gpu="A100:8", schedule=f"daily {opens:%H:%M}-{closes:%H:%M} UTC", sleep_after="45m")
    wait_for(lambda: {"Key": "stoker-limits", "Value": f"2700 {closes.timestamp():.0f}"} in instance.tags)
    assert (instance.status, len(aws.called("StartNotebookInstance"))) == ("InService", starts)
    (line,) = still_billing(Home().storage)
    assert re.fullmatch(r"eda is left running .* ml.p4d.24xlarge .* idle for 45 min, or in [23] h.*", line)

    # Its files stay, and bill, until they are purged. An orphan goes sooner, and nobody else's is touched.
    aws.throttle("StopNotebookInstance")
    stack.run("rm", "eda")
    wait_for(lambda: "disk of 200GiB is still billed" in words(stack.run("events")))
    wait_for(lambda: not still_billing(Home().storage))
    for name, tags in (("stoker-by-hand", []), ("stoker-lost", instance.tags)):
        keys = {"NotebookInstanceName": name, "InstanceType": "ml.g5.xlarge", "RoleArn": ROLE, "Tags": tags}
        aws.client("sagemaker").create_notebook_instance(**keys)
        sagemaker.come_up(sagemaker.instances[-1])
    aws.page("ListNotebookInstances")
    assert "Removed stoker-lost." in stack.run("machines", "orphans", "--remove", "--yes")
    assert [each.status for each in sagemaker.instances] == ["Stopped", "InService"]
    stack.run("rm", "eda", "--purge")
    assert [each.notebook_instance_name for each in sagemaker.instances] == ["stoker-by-hand"]
    assert not sagemaker.configurations


@pytest.mark.parametrize(
    ("keys", "now", "by_hand_until", "idle", "ends"),
    [
        ({"schedule": "daily 08:00-18:00 UTC"}, 9, None, None, 18),
        ({"schedule": "daily 08:00-18:00 UTC"}, 17, 21, None, 21),
        ({"schedule": "daily 08:00-18:00 UTC"}, 7, 8, None, 18),
        ({"schedule": "daily 08:00-18:00 UTC", "off_hours": "on_demand"}, 19, None, 1800, None),
        ({}, 9, 11, None, 11),  # or with no server nothing would stop it
    ],
)
def test_the_limits_that_a_platform_is_given(keys, now, by_hand_until, idle, ends):
    def at(hour):
        return hour and datetime(2026, 3, 2, hour, tzinfo=UTC).timestamp()

    override = by_hand_until and Override(True, at(by_hand_until))
    assert limits_at(read_notebook(keys), override, None, at(now)) == (idle, at(ends))


def test_every_type_that_can_be_chosen_is_one_that_the_api_takes():
    pool = read_pool(POOL, "lab")
    asked = [{"gpu": f"{m.card.name}:{m.cards}", "cpu": m.vcpus} for m in machines() if m.cloud == "aws"]
    chosen = {machine_for(read_notebook(keys), pool) for keys in asked} - {None}
    assert len(chosen) > 20
    assert chosen | set(WITHOUT_CARDS) <= set(model().shape_for("InstanceType").enum)
    assert not [name for name in chosen if name.startswith("ml.p3")]
    assert hourly_price(read_notebook({"memory": "12GiB"}), pool) == ("ml.t3.xlarge", None)


@pytest.mark.parametrize(
    ("keys", "pool", "weight", "text"),
    [
        ({"secrets": ["HF_TOKEN"]}, {}, Weight.REFUSAL, "Secrets Manager"),
        ({"image": "a", "pull_secret": "LOGIN"}, {}, Weight.REFUSAL, "Copy the image to ECR"),
        ({"build": "."}, {}, Weight.REFUSAL, "only pulls images"),
        ({"image": "a", "volumes": ["cache:/cache"]}, {}, Weight.REFUSAL, "only its own disk"),
        ({"gpu": "V100"}, {}, Weight.REFUSAL, "No notebook instance"),
        ({"gpu": 2}, {"machine": "g6.xlarge"}, Weight.REFUSAL, "ml.g6.xlarge, with 1 x L4"),
        ({"gpu": 1}, {"machine": "ml.c5.xlarge"}, Weight.REFUSAL, "more than the pool's `machine` has"),
        ({"gpu": "2GiB"}, {}, Weight.NOTE, "billed for a whole one"),
        ({"data": {"/d": "s3://acme/d/", "/e": "gs://acme/e/"}}, {}, Weight.NOTE, "for /e is not copied"),
    ],
)
def test_what_it_cannot_do_is_said_with_the_alternative(keys, pool, weight, text):
    (objection,) = refusals_of(read_notebook(keys), read_pool(POOL | pool, "lab"))
    assert objection.weight is weight
    assert text in objection.text


@pytest.mark.parametrize(
    ("keys", "text"),
    [({"machine": "ml.p3.2xlarge"}, "Amazon Linux 2023"), ({"role": "notebooks"}, "ARN"), ({"disk": "1GiB"}, "5GiB")],
)
def test_a_wrong_key_is_explained(keys, text):
    with pytest.raises(SpecError, match=text):
        read_pool(POOL | keys, "lab")


@pytest.mark.parametrize(
    ("status", "report", "stage", "is_stopping", "is_late", "step"),
    [
        ("Stopped", "hours", Stage.SENT, False, False, Act.START),  # that report is from its last start
        ("Stopped", "", Stage.WANTED, False, True, End("timed_out")),
        ("Pending", "", Stage.ACCEPTED, True, False, Wait("SageMaker to start an ml.g6.xlarge")),
        ("InService", "installing", Stage.ACCEPTED, True, False, Act.STOP),
        ("InService", "idle", Stage.BEGUN, False, False, Act.STOP),
        ("InService", "ready", Stage.BEGUN, False, True, Act.STOP),
        ("Stopping", "ready", Stage.BEGUN, True, False, Wait("its notebook instance to stop")),
        ("Stopped", "hours", Stage.BEGUN, False, False, End("timed_out")),
        ("Stopped", "ready", Stage.BEGUN, False, False, End("exited")),  # from the console
        (None, "", Stage.BEGUN, False, False, End("lost", "Its notebook instance has been deleted.")),
    ],
)
def test_the_next_step(status, report, stage, is_stopping, is_late, step):
    seen = Seen("stoker-eda", status, "ml.g6.xlarge", report=report) if status else None
    assert next_step(seen, stage, is_stopping, is_late) == step
