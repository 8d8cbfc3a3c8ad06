"""Ranks are told what Stoker tells them in a cluster, under the names that each controller gives their pods."""

import json

import pytest

from stoker.core.runs.ranks import INDEX, ranks_of, told_in_a_cluster
from stoker.spec.runs.job import read_job
from tests.exporting.jobs.samples import ROLES, TRAIN, container_of, exported, lost, variables_of

GANG = TRAIN | {"distributed": 3, "gpu": 2, "retries": 2}
ADDRESSES = {"MASTER_ADDR", "MASTER_PORT", "PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_RDZV_ENDPOINT", "PET_LOCAL_ADDR"}


def differences(variables, rank):
    """The names whose values are not Stoker's, apart from addresses."""
    spec = read_job(GANG)
    told = told_in_a_cluster(spec, ranks_of(spec)[rank], 1, 0)
    return {name for name in told.keys() - ADDRESSES if variables.get(name) != told[name].replace(INDEX, str(rank))}


@pytest.mark.parametrize("cron", [None, "@daily"])
def test_an_indexed_job(tmp_path, cron):
    made, service = exported(tmp_path, "kubernetes", GANG | {"cron": cron}).documents
    job, name = (made["spec"]["jobTemplate"]["spec"], "train-29000000") if cron else (made["spec"], "train")
    assert (job["completionMode"], job["completions"], job["parallelism"], job["backoffLimit"]) == ("Indexed", 3, 3, 6)
    assert service["spec"]["selector"] == job["template"]["metadata"]["labels"]
    assert (service["spec"]["clusterIP"], job["template"]["spec"]["subdomain"]) == ("None", service["metadata"]["name"])
    variables = variables_of(container_of(job), 2, name)
    assert differences(variables, 2) == set()
    assert (variables["MASTER_ADDR"], variables["PET_LOCAL_ADDR"]) == (f"{name}-0.train", f"{name}-2.train")


def test_a_pytorchjob_gets_what_the_operator_does_not_set(tmp_path):
    done = exported(tmp_path, "pytorchjob", GANG)
    spec = done.documents[0]["spec"]
    master, workers = spec["pytorchReplicaSpecs"].values()
    assert (master["replicas"], workers["replicas"], workers["restartPolicy"]) == (1, 2, "OnFailure")
    assert spec["runPolicy"] == {"cleanPodPolicy": "Running", "backoffLimit": 7}
    assert "nprocPerNode" not in spec  # or WORLD_SIZE would be 6
    of_the_operator = {"RANK", "WORLD_SIZE", "PET_NNODES", "PET_NODE_RANK", "PET_NPROC_PER_NODE"}
    assert differences(variables_of(container_of(master)), 0) == of_the_operator
    assert differences(variables_of(container_of(workers)), 1) == of_the_operator | {"GROUP_RANK", "ROLE_RANK"}
    assert "$GROUP_RANK and $ROLE_RANK" in lost(done)
    assert variables_of(container_of(workers))["PET_RDZV_ENDPOINT"] == "train-master-0:23456"


def test_torchrun_without_a_card_starts_one_process_and_a_lone_worker_knows_its_rank(tmp_path):
    [made] = exported(tmp_path, "pytorchjob", {"run": "torchrun train.py", "distributed": 2}).documents
    assert made["spec"]["nprocPerNode"] == "1"
    assert variables_of(container_of(made["spec"]["pytorchReplicaSpecs"]["Worker"]))["GROUP_RANK"] == "1"


def test_a_trainjob_sets_none_of_the_names_that_trainer_reserves(tmp_path):
    trainer = exported(tmp_path, "trainjob", GANG).documents[0]["spec"]["trainer"]
    variables = variables_of(trainer, 2)
    assert (trainer["numNodes"], trainer["numProcPerNode"]) == (3, 2)
    assert differences(variables, 2) == {"PET_NNODES", "PET_NODE_RANK", "PET_NPROC_PER_NODE"}
    assert (variables["MASTER_ADDR"], variables["MASTER_PORT"]) == ("train-node-0-0.train", "29500")
    done = exported(tmp_path, "trainjob", GANG | {"env": {"PET_NPROC_PER_NODE": 4}, "image": "torch", "ipc": "host"})
    assert done.documents[0]["spec"]["trainer"]["numProcPerNode"] == 4
    assert ("ipc" in lost(done), "/dev/shm" in done.text, "PET_NPROC" in done.text) == (True, True, False)


def test_tensorflows_roles_are_a_job_each(tmp_path):
    done = exported(tmp_path, "kubernetes", TRAIN | {"distributed": {"roles": ROLES}, "cron": "@daily"})
    jobs = {each["metadata"]["name"]: each["spec"] for each in done.documents[:-1]}
    assert list(jobs) == ["train-chief", "train-worker", "train-ps", "train-evaluator"]
    assert json.loads(variables_of(container_of(jobs["train-worker"]), 1)["TF_CONFIG"]) == {
        "cluster": {
            "chief": ["train-chief-0.train:2222"],
            "worker": ["train-worker-0.train:2222", "train-worker-1.train:2222"],
            "ps": ["train-ps-0.train:2222"],
        },
        "task": {"type": "worker", "index": 1},
    }
    assert {"cron", "distributed.roles"} <= lost(done)
    assert "delete train-worker, train-ps and train-evaluator" in done.remarks


def test_each_role_of_a_tfjob_has_its_own_keys(tmp_path):
    roles = ROLES | {"evaluator": {"gpu": "2GiB", "env": {"SPLIT": "test"}}}
    done = exported(tmp_path, "tfjob", TRAIN | {"distributed": {"roles": roles}})
    spec = done.documents[0]["spec"]
    containers = {name: container_of(role) for name, role in spec["tfReplicaSpecs"].items()}
    assert {name: (each["args"], each.get("resources", {}).get("limits")) for name, each in containers.items()} == {
        "Chief": (["python lead.py"], None),
        "Worker": (["python train.py"], {"nvidia.com/gpu": "1"}),
        "PS": (["python train.py"], {"memory": "1Gi"}),
        "Evaluator": (["python train.py"], {"nvidia.com/gpu": "1"}),
    }
    assert {each["name"] for each in containers.values()} == {"tensorflow"}
    assert variables_of(containers["Evaluator"])["SPLIT"] == "test"
    assert spec["runPolicy"] == {"cleanPodPolicy": "Running"}  # or the servers would keep their cards
    assert "distributed.roles.evaluator.gpu.memory" in lost(done)


def test_a_tfjob_waits_for_all_workers_and_tells_a_lone_one_itself(tmp_path):
    def spec_of(ranks):
        job = TRAIN | {"distributed": {"framework": "tensorflow", "ranks": ranks}}
        return exported(tmp_path, "tfjob", job).documents[0]["spec"]

    assert spec_of(2)["successPolicy"] == "AllWorkers"
    config = json.loads(variables_of(container_of(spec_of(1)["tfReplicaSpecs"]["Worker"]))["TF_CONFIG"])
    assert config == {"cluster": {"worker": ["localhost:2222"]}, "task": {"type": "worker", "index": 0}}
