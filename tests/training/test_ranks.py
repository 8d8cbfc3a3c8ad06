import json

import pytest

from stoker.core.runs.ranks import briefings, ports_needed, ranks_of
from stoker.spec.runs.job import read_job


def told(cards, **keys):
    spec = read_job({"run": "python train.py", **keys})
    return briefings(spec, cards, range(7000, 7000 + ports_needed(spec)), 12, 1)


def test_a_plain_job_is_told_nothing():
    [briefing] = told([("a", "b")], gpu=2)
    assert (briefing.cards, briefing.variables, briefing.ports) == (("a", "b"), {}, ())


@pytest.mark.parametrize(
    ("keys", "cards", "local_ranks"),
    [
        ({"gpu": 1}, [("b",), ("a",), ("c",)], [0, 1, 2]),
        ({"gpu": 2}, [("a", "b"), ("c", "d")], [0, 0]),
        ({"gpu": "2GiB"}, [("a",), ("a",), ("b",)], [0, 0, 0]),
        ({"gpu": 1, "run": "torchrun train.py"}, [("a",), ("b",)], [0, 0]),
        ({"gpu": 1, "run": None, "image": "a", "args": ["torchrun", "train.py"]}, [("a",), ("b",)], [0, 0]),
    ],
)
def test_card_number_local_rank_is_the_ranks_own(keys, cards, local_ranks):
    ranks = told(cards, distributed=len(cards), **keys)
    assert [int(rank.variables["LOCAL_RANK"]) for rank in ranks] == local_ranks
    for number, (rank, own, at) in enumerate(zip(ranks, cards, local_ranks, strict=True)):
        node, size = int(rank.variables["GROUP_RANK"]), int(rank.variables["LOCAL_WORLD_SIZE"])
        assert rank.cards[at : at + len(own)] == own
        assert len(rank.cards) == size * len(own)
        assert int(rank.variables["RANK"]) == node * size + at == number
    assert [rank.ports for rank in ranks] == [(7000,)] + [()] * (len(cards) - 1)


def test_the_jobs_own_variables_overrule_the_defaults_but_not_the_layout():
    assert told([(), ()], distributed=2)[1].variables["OMP_NUM_THREADS"] == "1"
    assert told([(), ()], distributed=2, cpu=4.5)[1].variables["OMP_NUM_THREADS"] == "4"
    own = {"OMP_NUM_THREADS": "8", "GLOO_SOCKET_IFNAME": "eth0", "MASTER_PORT": "29500"}
    variables = told([(), ()], distributed=2, env=own)[1].variables
    assert {name: variables.get(name) for name in own} == dict.fromkeys(own) | {"MASTER_PORT": "7000"}


@pytest.mark.parametrize(
    ("keys", "endpoint"),
    [
        ({"run": "torchrun --nproc-per-node 2 a.py"}, "127.0.0.1:7000"),
        ({"run": "cd src && python -m torch.distributed.run a.py"}, "127.0.0.1:7000"),
        ({"run": "torchrun --nnodes 2 --master_addr 10.0.0.1 a.py"}, None),
        ({"run": "torchrun a.py", "image": "a"}, None),
    ],
)
def test_torchrun_in_a_plain_job_gets_a_port_of_its_own(keys, endpoint):
    assert told([()], **keys)[0].variables.get("PET_RDZV_ENDPOINT") == endpoint


def test_tensorflows_roles():
    roles = {
        "evaluator": {"gpu": "1GiB"},
        "ps": {"gpu": 0, "memory": "8GiB", "run": "python serve.py", "env": {"B": "ps"}},
        "worker": 2,
        "chief": None,
    }
    keys = {"gpu": 1, "env": {"A": "job", "B": "job"}, "distributed": {"roles": roles}}
    chief, _, worker, ps, evaluator = ranks = ranks_of(read_job({"run": "python train.py", **keys}))
    assert [rank.name for rank in ranks] == ["chief 0", "worker 0", "worker 1", "ps 0", "evaluator 0"]
    assert [rank for rank in ranks if rank.is_awaited] == [chief]
    assert (worker.spec.gpu.count, worker.spec.run, evaluator.spec.gpu.memory) == (1, "python train.py", 1 << 30)
    assert (ps.spec.gpu.count, ps.spec.memory, ps.spec.run) == (0, 8 << 30, "python serve.py")
    assert ps.spec.env == {"A": "job", "B": "ps"}

    cards = [("a",), ("b",), ("c",), (), ("d",)]
    all_told = told(cards, **keys)
    cluster = {"chief": ["127.0.0.1:7000"], "worker": ["127.0.0.1:7001", "127.0.0.1:7002"], "ps": ["127.0.0.1:7003"]}
    for rank, briefing in zip(ranks, all_told, strict=True):
        role, index = rank.name.split()
        task = {"type": role, "index": int(index)}
        assert json.loads(briefing.variables["TF_CONFIG"]) == {"cluster": cluster, "task": task}
    assert [each.cards for each in all_told] == cards
    assert [each.ports for each in all_told] == [(7000,), (7001,), (7002,), (7003,), ()]


@pytest.mark.parametrize(
    ("roles", "awaited"), [({"chief": 1, "worker": 1}, [True, True]), ({"worker": 2, "ps": 1}, [True, True, False])]
)
def test_workers_are_awaited_unless_they_serve_a_chief(roles, awaited):
    assert [rank.is_awaited for rank in ranks_of(read_job({"run": "a", "distributed": {"roles": roles}}))] == awaited
