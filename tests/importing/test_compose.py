import pytest

from tests.importing.files import IMAGE, imported


def service(**keys):
    return imported({"services": {"ocr": {"image": IMAGE, "ports": ["80:8000"], **keys}}})


def test_a_service_is_an_endpoint_on_this_machine():
    done = service(
        command="serve --name 'a b' --price $$5",
        environment=["LEVEL=info", "HF_TOKEN", "KEY=${API_KEY:?set it}", "MODE=${MODE:-${OTHER:-fast}}"],
        healthcheck={"test": "curl -f http://localhost:8000/ready || exit 1", "start_period": "30s"},
        volumes=["./conf/:/etc/ocr:ro", {"type": "bind", "source": "/srv", "target": "/srv", "read_only": True}],
        mem_limit="4g",
        cpus="1.5",
    )
    assert done.only == {
        "image": IMAGE,
        "args": ["serve", "--name", "a b", "--price", "$5"],
        "port": 8000,
        "health": "/ready",
        "cpu": 1.5,
        "memory": "4GiB",
        "replicas": 1,
        "env": {"LEVEL": "info", "MODE": "fast"},
        "secrets": {"HF_TOKEN": "HF_TOKEN", "KEY": "API_KEY"},
        "volumes": ["./conf:/etc/ocr", "/srv:/srv:ro"],
    }
    assert done.losses == {"environment[3]": "$MODE is not read, so this has its default."}
    assert "pools" not in done.data


def test_the_shells_variables_are_never_read(monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2")
    done = service(environment={"A": "${PASSWORD}", "B": "db://me:$PASSWORD@db"}, command=["--key", "${PASSWORD}"])
    assert "hunter2" not in done.text + done.remarks
    assert (done.only["secrets"], set(done.losses)) == ({"A": "PASSWORD"}, {"environment.B", "command"})
    refused = service(image="acme/ocr:${TAG}")
    assert (refused.code, refused.text) == (1, "")
    assert "ocr: image: It depends on $TAG." in refused.remarks


def reserved(**request):
    return {"deploy": {"resources": {"reservations": {"devices": [{"capabilities": ["gpu"], **request}]}}}}


@pytest.mark.parametrize(
    ("keys", "count", "is_listed"),
    [
        (reserved(driver="nvidia", count=2), 2, False),
        (reserved(count="${N:-3}"), 3, True),
        (reserved(), 1, True),
        (reserved(device_ids=["0", "3"]), 2, True),
        ({"gpus": "all"}, 1, True),
        ({"gpus": [{"count": 2}]}, 2, False),
        ({"devices": ["nvidia.com/gpu=0", "nvidia.com/gpu=1"]}, 2, True),
        ({"runtime": "nvidia", "environment": ["NVIDIA_VISIBLE_DEVICES=0,1"]}, 2, True),
        ({"runtime": "nvidia", "environment": {"NVIDIA_VISIBLE_DEVICES": "void"}}, None, False),
        ({"runtime": "nvidia", "environment": {"NVIDIA_VISIBLE_DEVICES": ""}}, None, True),
        ({"deploy": {"resources": {"reservations": {"devices": [{"capabilities": ["video"], "count": 1}]}}}}, 1, False),
    ],
)
def test_each_way_to_ask_for_cards(keys, count, is_listed):
    done = service(**keys)
    assert (done.only.get("gpu"), bool(done.losses)) == (count, is_listed)


def test_a_service_that_serves_nothing_is_a_job():
    waits = {"db": {"condition": "service_started"}, "migrate": {"condition": "service_completed_successfully"}}
    services = {
        "train": {
            "image": IMAGE,
            "entrypoint": "",
            "command": "python train.py",
            "working_dir": "/app",
            "depends_on": waits,
        },
        "migrate": {"image": IMAGE, "restart": "on-failure:2"},
        "db": {"image": "redis"},
    }
    done = imported({"name": "My_Shop", "services": services})
    assert done.data == {
        "project": "my-shop",
        "endpoints": {"db": {"image": "redis", "replicas": 1}},
        "jobs": {
            "train": {"image": IMAGE, "run": "cd /app && python train.py"},
            "migrate": {"image": IMAGE, "retries": 2},
        },
    }
    assert list(done.losses) == ["depends_on"]


def test_a_service_of_a_profile_is_not_kept_running():
    assert service(profiles=["debug"]).project.endpoints["ocr"].replicas.min == 0


def test_services_whose_names_become_one_are_all_kept():
    beside = {name: {"image": name, "network_mode": "service:ocr"} for name in ("a_b", "a-b")}
    containers = imported({"services": {"ocr": {"image": IMAGE}, **beside}}).only["containers"]
    assert {name: each["image"] for name, each in containers.items()} == {"ocr": IMAGE, "a-b": "a_b", "a-b-2": "a-b"}
