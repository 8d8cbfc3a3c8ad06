"""Through the real server, command line and SDK, against the workspace of databricks.py."""

import json
from contextlib import closing

import pytest

from tests.clouds.spending import spent
from tests.harness import wait_for
from tests.jobs.conftest import Gate, output_of, until
from tests.notebooks.lab import Lab
from tests.platforms.databricks import TOKEN, USER, VOLUME, Refusal, Workspace
from tests.server.stack import Stack

IMAGE = "example.com/acme/train:3"
CREDENTIALS = {"DATABRICKS_TOKEN": TOKEN}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    with closing(Workspace(tmp_path_factory.mktemp("workspace"))) as workspace:
        yield workspace


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("databricks"))
    with pytest.MonkeyPatch.context() as patch, closing(stack):
        patch.setenv("STOKER_HOME", str(stack.home))
        patch.chdir(stack.project)
        yield stack.start(env=CREDENTIALS)


@pytest.fixture
def apply(server, workspace):
    def apply(code=0, pool=(), **sections):
        pools = {"lake": {"kind": "databricks", "host": workspace.host, "volume": VOLUME, **dict(pool)}}
        server.write(json.dumps({"pools": pools, **sections}, indent=1))
        return " ".join(server.run("apply", code=code).split())

    workspace.calls.clear()
    workspace.is_slow = workspace.are_containers_off = False
    yield apply
    assert not workspace.malformed


def job(run, **keys):
    return {"pool": "lake", "image": IMAGE, "gpu": 1, "timeout": "1h", "run": run, **keys}


def events_of(server, name):
    return "\n".join(event.message for event in server.client.events(name, limit=200))


def test_apply_asks_the_workspace_and_makes_nothing(apply, workspace):
    jobs = {"train": job("true")}
    assert "Did you mean `g5.xlarge`?" in apply(1, {"machine": "g5.xlarg"}, jobs=jobs)
    assert "CREATE VOLUME main.default.other" in apply(1, {"volume": "main.default.other"}, jobs=jobs)
    assert "Did you mean `GPU work`?" in apply(1, {"policy": "GPU works"}, jobs=jobs)
    said = apply(
        1,
        jobs={"big": job("true", gpu="H100:8")},
        endpoints={"churn": {"pool": "lake", "serving_endpoint": "absent"}},
    )
    assert "Those with GPUs are g4dn.xlarge" in said
    assert "has no serving endpoint absent" in said
    assert not workspace.leftovers


def test_a_pipelines_code_secrets_and_files_go_there_and_come_back(apply, server, workspace):
    (server.project / "rows").mkdir()
    (server.project / "rows" / "a.csv").write_text("1,2\n")
    (server.project / "train.sh").write_text('echo "$KEY $ODD on $CUDA_VISIBLE_DEVICES"; cat "$1/a.csv" >"$2/model"\n')
    server.client.set_secret("KEY", "hush-hush-1")
    server.client.set_secret("LOGIN", "robot:pass:word")
    data, odd = str(workspace.folder / "mounted"), "it's {{run_id}} $HOME"
    train = job(f'sh train.sh {data} "$STOKER_OUTPUT"; ln -s /etc/hostname "$STOKER_OUTPUT/out"', gpu="A10G:2")
    train |= {"secrets": ["KEY"], "pull_secret": "LOGIN", "env": {"ODD": odd}, "data": {data: "rows"}}
    judge = {"pool": "lake", "timeout": "1h", "after": ["train"], "run": 'cat "$STOKER_INPUT_TRAIN/model"; exit 7'}
    apply(pipelines={"release": {"steps": {"train": train, "judge": judge}}})
    workspace.faults["runs/submit"] += ["throttle", "drop"]

    said = server.run("run", "release", code=7)

    assert f"{odd} on 0,1" in said
    assert "1,2" in said
    assert "'STOKER_OUTPUT/out' was not brought back" in said
    first, again, second = workspace.sent("runs/submit")
    assert first == again
    assert first["timeout_seconds"] == 3600 + 30 + 3600
    cluster = first["tasks"][0]["new_cluster"]
    assert (cluster["node_type_id"], cluster["spark_version"]) == ("g5.12xlarge", "16.4.x-scala2.12")
    assert (cluster["docker_image"]["url"], cluster["single_user_name"], cluster["num_workers"]) == (IMAGE, USER, 0)
    assert cluster["custom_tags"]["stoker-pool"] == "lake"
    assert second["tasks"][0]["new_cluster"]["node_type_id"] == "m5d.large"
    assert [each["string_value"] for each in workspace.sent("secrets/put")] == ["robot", "pass:word", "hush-hush-1"]
    assert not [secret for secret in ("hush-hush-1", "pass:word") if secret in said + json.dumps(first)]
    wait_for(lambda: not workspace.leftovers)


def test_a_job_that_gets_no_node_is_told_why(apply, server, workspace):
    apply(jobs={"train": job("true")})
    workspace.launch_failures.append("AWS_RESOURCE_QUOTA_EXCEEDED")
    assert "quota does not allow another g4dn.xlarge" in " ".join(server.run("run", "train", code=1).split())
    workspace.are_containers_off = True
    assert "Container Services is off" in " ".join(server.run("run", "train", code=1).split())
    workspace.are_containers_off, workspace.is_slow = False, True
    run = server.client.submit("train")
    until(server, run, lambda run: "a g4dn.xlarge from Databricks" in (run.detail or ""))
    assert server.client.wait_for_run(server.client.cancel(run.id).id).state == "cancelled"
    workspace.is_slow = False
    wait_for(lambda: not workspace.leftovers)


@pytest.mark.slow
def test_a_killed_server_finds_its_run_its_cluster_and_its_serving_endpoint_again(apply, server, workspace):
    gate, name = Gate(server), "kept"
    workspace.add_endpoint(name, is_running=False)
    goodbye = """trap 'echo saved >"$STOKER_CHECKPOINT/state"; exit 0' TERM; echo waiting; sleep 600 & wait"""
    apply(
        jobs={"train": job(f"echo before; {gate.line}; {goodbye}")},
        notebooks={"desk": {"pool": "lake", "gpu": 1}},
        endpoints={name: {"pool": "lake", "serving_endpoint": name}},
    )
    assert not server.client.cost("7d", workload="desk").gpu_hours.total
    server.client.start("desk")
    run = server.client.submit("train")
    wait_for(lambda: output_of(server, run) == ["before"] and server.states()["desk"] == "running")

    server.kill()
    gate.open()
    server.start(env=CREDENTIALS)

    wait_for(lambda: output_of(server, run) == ["before", "waiting"])
    assert server.predict(name, 1) == [1, None]
    server.until_state("desk", "running")
    assert not server.client.orphans().orphans
    assert server.client.wait_for_run(server.client.cancel(run.id).id).state == "cancelled"
    server.client.fetch(run.id, server.folder / "fetched", checkpoint=True)
    assert (server.folder / "fetched" / "state").read_text() == "saved\n"
    assert [len(workspace.sent(each)) for each in ("runs/submit", "clusters/create", "config:start")] == [1, 1, 1]
    server.client.remove(name)
    server.client.remove("desk", purge=True)
    wait_for(lambda: not workspace.leftovers and not workspace.endpoints[name]["is_on"])
    assert spent(server, "lake", 0.526, "desk")["desk"] > 0


def test_a_notebook_has_one_cluster_that_always_stops_by_itself(apply, server, workspace):
    lab = {"pool": "lake", "image": "nvcr.io/nvidia/rapidsai/notebooks:25.08", "gpu": "A100:8", "sleep_after": "1h"}
    lab |= {"ports": [8787], "shm": "8GiB", "data": {"/raid/criteo": "s3://acme/criteo/"}}
    said = apply(notebooks={"lab": lab})
    assert all(note in said for note in ("`ports` has no effect", "`shm` has no effect", "is not copied", "a JDK"))
    workspace.faults["clusters/create"] += ["drop"]

    server.client.start("lab")
    server.until_state("lab", "running")
    (key,) = workspace.leftovers
    cluster = workspace.clusters[key]
    assert (cluster["node_type_id"], cluster["state"]) == ("p4d.24xlarge", "RUNNING")
    door = Lab(server, "lab")
    assert wait_for(lambda: door.ask("/").headers.get("location")) == f"{workspace.host}/compute/clusters/{key}"
    assert cluster["autotermination_minutes"] == 60

    workspace.end_cluster(key, "INACTIVITY")
    server.until_state("lab", "sleeping")
    assert "found it idle for 60 minutes" in events_of(server, "lab")
    apply(notebooks={"lab": lab | {"gpu": "T4", "sleep_after": "1m"}})
    server.client.start("lab")
    server.until_state("lab", "running")
    cluster = workspace.clusters[key]
    assert (cluster["node_type_id"], cluster["autotermination_minutes"]) == ("g4dn.xlarge", 10)

    server.client.stop("lab")
    wait_for(lambda: workspace.clusters[key]["state"] == "TERMINATED")
    assert len(workspace.sent("clusters/create")) == 1
    said = server.run("notebook", "mine", "--pool", "lake", "--gpu", "T4", "--image", lab["image"])
    assert said.index("on Databricks for a price that Stoker does not know") < said.index("mine is running")
    assert "lab: removed. Files on its node are gone. Its terminated cluster is kept" in server.run("rm", "lab")
    assert key in workspace.clusters
    server.run("rm", "lab", "mine", "--purge")
    assert not workspace.leftovers


def test_only_this_homes_orphans_are_removed(apply, server, workspace):
    apply()
    home, other = server.client.orphans().home, "0123456789abcdef"
    spec = {"node_type_id": "g5.xlarge", "spark_version": "16.4.x-scala2.12"}
    workspace.is_slow = True
    for owner in (None, other, home):
        tagged = spec | {"custom_tags": {"stoker-home": owner} if owner else {}}
        workspace.clusters_create(**tagged)
        workspace.jobs_submit([{"task_key": "a", "new_cluster": tagged}])
        workspace.secrets_create_scope(f"stoker-{owner}-run-9")
        (workspace.volume / f"stoker-{owner}-run-9").mkdir()
        if owner == other:
            not_ours = sorted(map(str, workspace.leftovers))

    found = server.json("machines", "orphans")
    assert sorted(each["sort"] for each in found["orphans"]) == ["cluster", "folder", "run", "secret scope"]
    server.run("machines", "orphans", "--remove", "--yes")
    assert sorted(map(str, workspace.leftovers)) == not_ours


@pytest.mark.slow
def test_a_serving_endpoint_gets_an_address_and_is_stopped_only_with_leave(apply, server, workspace):
    """It is the last, since it stops the server."""
    workspace.add_endpoint("prod", is_running=True)
    churn, own = {"pool": "lake", "serving_endpoint": "prod"}, workspace.endpoints["prod"]
    apply(endpoints={"churn": churn})

    assert server.predict("churn", 3, top=1) == [3, {"top": 1}]
    for path in ("endpoints/churn", "serving-endpoints/churn"):
        answer = server.http.post(f"{server.gateway}/{path}/invocations", json={"dataframe_records": [{"a": 1}]})
        assert answer.json() == {"predictions": [[{"a": 1}, None]]}
    chat = {"model": "churn", "messages": [{"role": "user", "content": "hello"}]}
    assert "hello" in server.http.post(f"{server.gateway}/v1/chat/completions", json=chat).text
    workspace.faults["invocations"] += [Refusal(555, "TEMPORARILY_UNAVAILABLE", "Timed out")]
    assert ((answer := server.post("churn")).status_code, answer.json()["code"]) == (503, "starting")

    server.run("stop", "churn")
    server.until_state("churn", "stopped")
    assert own["is_on"]
    assert "will leave it so" in events_of(server, "churn")

    workspace.add_endpoint("broken", is_running=False)
    workspace.endpoints["broken"]["fails"] = True
    endpoints = {"churn": churn | {"sleep_after": "1h"}, "other": {"pool": "lake", "serving_endpoint": "broken"}}
    assert "can't serve: No GPU is free" in apply(1, endpoints=endpoints)
    apply(endpoints={"churn": endpoints["churn"]}, notebooks={"bench": {"pool": "lake", "gpu": 1, "sleep_after": "1h"}})
    server.client.start("bench")
    server.run("start", "churn")
    server.until_state("bench", "running")
    said = " ".join(server.run("server", "stop").split())
    assert "bench is left running on Databricks, and billed, on a g4dn.xlarge" in said
    assert "serving endpoint" not in said
    assert [each["is_on"] for each in workspace.endpoints.values()] == [False] * len(workspace.endpoints)
