"""Export, then import, gives the same spec, apart from what the export listed as lost."""

import random
import re

import pytest

from stoker.facts.cards import card_kinds
from stoker.spec.file import read_project
from stoker.spec.gpu import is_of_type
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from tests.exporting.projects import AWKWARD, POOL, export
from tests.importing.files import IMAGE, imported

FORMATS = {
    "endpoints": ("kubernetes", "kserve", "compose"),
    "jobs": ("kubernetes", "pytorchjob", "tfjob"),
    "notebooks": ("kubeflow-notebook",),
}
PLACING = {
    "namespace": ["ml"],
    "node_selector": [{"pool": "pool1"}, {"kubernetes.io/arch": "amd64", "spot": "true"}],
    "tolerations": [
        ["sku=gpu:NoSchedule", "spot"],
        [{"key": "a", "effect": "NoExecute", "tolerationSeconds": 30}, "b=:NoSchedule", {"operator": "Exists"}],
    ],
    "affinity": [
        {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {
                    "nodeSelectorTerms": [
                        {"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]} for zone in "ab"
                    ]
                }
            }
        }
    ],
    "runtime_class": ["nvidia"],
    "service_account": ["trainer"],
    "pull_secrets": [["registry"]],
    "run_as_user": [1000],
    "gpu_resource": ["amd.com/gpu"],
    "queue": ["team-a"],
}
ANY = {
    "gpu": [1, 2, "L4", "A100", "H100-80GB:4", ["L4", "A10G"], "2GiB"],
    "cpu": [2, "250m", 1.5],
    "memory": ["4GiB", "1500MB"],
    "shm": ["1GiB"],
    "ipc": ["host"],
    "env": [{f"V{at}": text for at, text in enumerate(AWKWARD)}, {"LEVEL": "info", "EMPTY": ""}],
    "secrets": [["HF_TOKEN"], {"TOKEN": "hub_token", "OTHER": "KEY"}],
    "volumes": [["cache:/cache"], ["/srv/models:/models:ro", "hub:/hub:ro"]],
    "cap_add": [["IPC_LOCK"]],
}
COMMANDS = [{}, {"args": list(AWKWARD)}, {"args": ["--workers", "1"]}, {"run": "python a.py --port $PORT"}]
COMMANDS += [{"run": "echo " + " ".join(AWKWARD).replace("\u2028", "")}]
OWN = {
    "endpoints": {
        "health": ["/health", "/v2/ready?deep=1"],
        "replicas": [1, 3, {"max": 4}, {"min": 2, "max": 5, "target": 7}],
        "sleep_after": ["5m"],
        "start_timeout": ["2m", "1h"],
        "predict_timeout": ["2m"],
        "drain_timeout": ["90s"],
        "schedule": ["Mon-Fri 08:00-18:00 Europe/Berlin"],
    },
    "jobs": {
        "timeout": ["12h", "90s"],
        "grace": ["2m"],
        "retries": [1, 6],
        "preemptible": [True],
        "priority": [5],
        "parameters": [{"epochs": "3", "note": "$(X) $$"}],
        "cron": ["0 3 * * *", "*/15 8-18 * * MON-FRI Europe/Berlin"],
    },
    "notebooks": {"sleep_after": ["1h"], "ports": [[8787]], "expires": ["2d"]},
}
TENSORFLOW = [
    {"framework": "tensorflow", "ranks": 1},
    {"framework": "tensorflow", "ranks": 3},
    {"roles": {"chief": 1, "worker": 2}},
    {"roles": {"worker": {"count": 2, "env": {"ROLE": "w"}}, "ps": {"gpu": 0, "cpu": 8, "run": "python ps.py"}}},
]
RANKS = {"kubernetes": [1, 4, *TENSORFLOW[:2]], "pytorchjob": [1, 2, 4], "tfjob": TENSORFLOW}
COVERED_BY = {"replicas.min": ("sleep_after", "schedule"), "gpu.count": ("gpu.memory",)}  # a loss of these changes it


def meaning(project, section):
    """Its keys, its pool's and each role's, with what a default stands for in the place of that."""
    spec = getattr(project, section)["ocr"]
    found = {key: getattr(spec, key) for key in type(spec).model_fields if key not in ("pool", "gpu", "replicas")}
    found |= {"gpu.count": spec.gpu.count, "gpu.memory": spec.gpu.memory, "gpu.type": cards_of(spec.gpu.types)}
    found |= {"shm": None if spec.ipc == "host" else spec.shm or spec.memory, "volumes": set(spec.volumes)}
    if section == "endpoints":
        found |= {f"replicas.{key}": each for key, each in spec.replicas.model_dump().items()}
        found |= {"sleep_after": None} if spec.replicas.min else {}
    if section == "jobs" and spec.distributed and spec.distributed.roles:
        found["distributed"] = {
            name: (
                role.count,
                spec.env | role.env,
                *(getattr(role, key) or getattr(spec, key) for key in ("cpu", "run")),
                (role.gpu or spec.gpu).count != 0,
                cards_of((role.gpu or spec.gpu).types),
            )
            for name, role in spec.distributed.roles.items()
        }
    pool = project.pools.get(spec.pool)
    unused = {*(() if spec.gpu.count != 0 else ("runtime_class", "gpu_resource")), *["queue"] * (section != "jobs")}
    keys = pool if isinstance(pool, KubernetesPoolSpec) else KubernetesPoolSpec()
    return found | {f"pools.lab.{key}": getattr(keys, key) for key in PLACING.keys() - unused}


def cards_of(types):
    return {card.name for card in card_kinds() for each in types if is_of_type(card.name, each)}


def differences(folder, section, keys, to, pool=POOL):
    written = export(folder, "ocr", to, pools={"lab": pool}, **{section: {"ocr": {"pool": "lab", **keys}}})
    assert written.code == 0, written.remarks
    back = imported(written.text)
    assert back.code == 0, back.remarks
    listed = re.search(r"Not carried over:\n((?:  .*\n)*)", written.remarks)
    lost = re.findall(r"^  (\S+): ", listed[1], re.MULTILINE) if listed else []
    before, after = meaning(read_project(folder / "stoker.yaml").project, section), meaning(back.project, section)
    if to == "compose" and before["shm"] is None and keys.get("ipc") != "host":
        before["shm"] = 8 << 30  # Compose has no way to say "half of the machine's"
    if to == "compose" and "user" in back.losses:  # which Stoker can't set outside a cluster
        lost.append("pools.lab.run_as_user")
    changed = {key: (each, after.get(key)) for key, each in before.items() if each != after.get(key)}
    return {key: each for key, each in changed.items() if not is_among(key, lost)}, back


def is_among(key, lost):
    return any(f"{key}.".startswith(f"{each}.") or each in COVERED_BY.get(key, ()) for each in lost)


def some(chance, choices):
    return {key: chance.choice(values) for key, values in choices.items() if chance.random() < 0.5}


def workload(chance, section, to):
    keys = {"image": IMAGE, **some(chance, ANY), **some(chance, OWN[section])}
    keys |= {} if section == "notebooks" else chance.choice(COMMANDS)
    keys |= {"port": chance.choice([8000, 8080])} if section == "endpoints" else {}
    keys |= some(chance, {"distributed": RANKS[to]}) if section == "jobs" else {}
    return keys, {"kind": "kubernetes", **some(chance, PLACING)}


CASES = [(section, to) for section, formats in FORMATS.items() for to in formats]


@pytest.mark.parametrize(("section", "to"), CASES)
def test_any_workload_comes_back(tmp_path, section, to):
    for seed in range(4):
        keys, pool = workload(random.Random(f"{section} {to} {seed}"), section, to)
        assert differences(tmp_path, section, keys, to, pool)[0] == {}, (seed, keys)


SERVER = {"image": IMAGE, "args": "--workers 1", "port": 8000, "health": "/health", "gpu": 1, "memory": "4GiB"}
SERVER |= {"replicas": 1, "env": {"LEVEL": "info"}, "secrets": ["HF_TOKEN"], "volumes": ["cache:/cache"]}
TRAINER = {"image": IMAGE, "run": "python train.py", "gpu": "L4", "retries": 2, "timeout": "12h"}
TRAINER |= {"parameters": {"epochs": "3"}}
VLLM = {"model": "hf:Qwen/Qwen3-8B@v1", "engine": "vllm", "args": "--max-model-len 4096", "aliases": ["gpt-4o"]}
VLLM |= {"gpu": 2, "memory": "40GiB", "dtype": "bfloat16", "trust_remote_code": True, "replicas": 1}
GROUP = {
    "gpu": 1,
    "memory": "4GiB",
    "replicas": 1,
    "secrets": ["HF_TOKEN"],
    "containers": {
        "ocr": {"image": IMAGE, "port": 8000, "health": "/health"},
        "cache": {"image": "redis:8", "args": "--save 60", "gpu": False},
    },
}


@pytest.mark.parametrize(
    ("section", "to", "keys"),
    [
        *(("endpoints", to, keys) for to in FORMATS["endpoints"] for keys in (SERVER, VLLM)),
        *(("endpoints", to, GROUP) for to in ("kubernetes", "compose")),
        ("endpoints", "kubernetes", {"image": IMAGE, "platform": "vertex", "port": 8080, "replicas": 2}),
        ("endpoints", "kubernetes", {"image": IMAGE, "platform": "sagemaker", "port": 8080, "replicas": 2}),
        ("endpoints", "kserve", {"image": IMAGE, "files": "s3://acme/ocr/", "port": 8000, "sleep_after": "5m"}),
        (
            "endpoints",
            "compose",
            {"build": {"context": "./ocr", "target": "slim"}, "port": 80, "shm": "1GiB", "replicas": 1},
        ),
        *(("jobs", to, TRAINER) for to in FORMATS["jobs"]),
        ("jobs", "kubernetes", TRAINER | {"cron": "0 3 * * * Europe/Berlin"}),
        ("jobs", "kubernetes", TRAINER | {"distributed": 4}),
        ("jobs", "pytorchjob", TRAINER | {"distributed": 4}),
        ("jobs", "tfjob", TRAINER | {"distributed": {"roles": {"chief": 1, "worker": 2, "ps": {"gpu": 0}}}}),
        ("notebooks", "kubeflow-notebook", {"image": IMAGE, "gpu": "T4", "cpu": 2, "volumes": ["data:/data:ro"]}),
    ],
)
def test_examples_come_back_word_for_word_with_nothing_left_over(tmp_path, section, to, keys):
    changed, back = differences(tmp_path, section, keys, to)
    assert (changed, back.losses, back.only) == ({}, {}, keys)
    assert "Not imported" not in back.remarks
    if to != "compose":
        assert back.data["project"] == "search"
        assert back.pool == {
            "namespace": "ml",
            "node_selector": {"pool": "pool1"},
            "tolerations": ["sku=pool1:NoSchedule"],
        }
