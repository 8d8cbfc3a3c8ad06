import os
import socket
import subprocess
import uuid

import httpx
import pytest

from tests.engines.conftest import docker  # noqa: F401
from tests.exporting.endpoints import OCR, assert_intact, exported, lost, tellers
from tests.harness import PATIENCE, http_client, wait_for


def service(folder, endpoint, **sections):
    return exported(folder, "compose", {"pool": "local", **endpoint}, **sections).documents[0]["services"]["web"]


def test_an_image_in_whole(tmp_path):
    keys = {
        "secrets": {"KEY": "OCR_KEY"},
        "cpu": "500m",
        "memory": "1536MiB",
        "volumes": ["./a$b:/a", "up:/up", "empty=tmp:/t"],
    }
    done = exported(tmp_path, "compose", OCR | keys | {"pool": "local", "health": None, "replicas": 1})
    resources = {
        "limits": {"cpus": "0.5", "memory": "1536mb"},
        "reservations": {"devices": [{"driver": "nvidia", "count": 1, "capabilities": ["gpu"]}]},
    }
    web = {
        "image": "example.com/acme/ocr:3",
        "environment": {"PORT": "8000", "KEY": "${OCR_KEY:?it is a secret of web}"},
        "ports": ["127.0.0.1:8000:8000"],
        "shm_size": "1536mb",
        "volumes": ["./a$$b:/a:ro", "up:/up", "/t"],
        "deploy": {"resources": resources},
        "stop_grace_period": "30s",
        "restart": "unless-stopped",
    }
    assert done.documents == [{"services": {"web": web}, "volumes": {"up": {"name": "up"}}}]
    assert lost(done) == set()


def test_the_time_to_start_goes_with_a_health_check(tmp_path):
    assert service(tmp_path, OCR | {"start_timeout": "2m"})["healthcheck"]["start_period"] == "120s"
    assert "start_timeout" in lost(exported(tmp_path, "compose", OCR | {"start_timeout": "2m", "health": None}))


def test_compose_builds_a_dockerfile_itself(tmp_path):
    build = {"context": "shop", "args": {"A": "$1"}, "target": "run"}
    assert service(tmp_path, {"build": build})["build"] == {"context": "./shop", "args": {"A": "$$1"}, "target": "run"}
    given = exported(tmp_path, "compose", {"build": build}, "--image", "shop:2").documents[0]["services"]["web"]
    assert (given["image"], "build" in given) == ("shop:2", False)


def test_the_projects_files_are_mounted_where_stoker_has_them(tmp_path, monkeypatch):
    (tmp_path / "w.bin").touch()
    file, folder = (service(tmp_path, OCR | {"files": each}) for each in ("w.bin", "Qwen2.5"))
    assert (file["volumes"], folder["volumes"]) == (
        ["./w.bin:/mnt/stoker/files/w.bin:ro"],
        ["./Qwen2.5:/mnt/stoker/files:ro"],
    )
    assert file["environment"]["STOKER_FILES"] == "/mnt/stoker/files/w.bin"
    monkeypatch.setenv("HOME", str(tmp_path))
    assert service(tmp_path, OCR | {"files": "~/w.bin"})["volumes"] == [f"{tmp_path}/w.bin:/mnt/stoker/files/w.bin:ro"]


def test_the_pool_chooses_the_cards(tmp_path):
    on_docker = service(tmp_path, OCR, pools={"local": {"cards": [2, 3]}})
    on_podman = service(tmp_path, OCR | {"gpu": 2}, pools={"local": {"container_engine": "podman"}})
    assert on_docker["deploy"]["resources"]["reservations"]["devices"][0]["device_ids"] == ["2"]
    assert (on_podman["devices"], "deploy" in on_podman) == (["nvidia.com/gpu=0", "nvidia.com/gpu=1"], False)


def test_a_clusters_keys_are_listed(tmp_path):
    done = exported(tmp_path, "compose", OCR | {"gpu": "L4", "replicas": 2})
    assert lost(done) == {
        "gpu.type",
        "replicas",
        *(f"pools.lab.{key}" for key in ("namespace", "node_selector", "tolerations")),
    }


@pytest.mark.engine
def test_a_group_runs_with_its_text_intact(tmp_path, docker):  # noqa: F811
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    group, secret = tellers(f"{docker.registry}/python"), "s3$cret 'x'"
    group["containers"]["front"]["port"] = port
    (tmp_path / "compose.yaml").write_text(exported(tmp_path, "compose", group).text, encoding="utf-8")
    start = ["docker-compose", "--file", tmp_path / "compose.yaml", "--project-name", f"test-{uuid.uuid4().hex[:8]}"]

    def compose(*arguments, **variables):
        env = os.environ | {"DOCKER_HOST": docker.address} | variables
        return subprocess.run([*start, *arguments], env=env, capture_output=True, text=True, timeout=PATIENCE)

    def ask(route):
        try:
            return client.get(f"http://127.0.0.1:{port}{route}").json()
        except httpx.TransportError:
            return None

    assert "it is a secret of web" in compose("up", "-d").stderr
    try:
        assert (up := compose("up", "-d", THE_KEY=secret)).returncode == 0, up.stderr
        with http_client() as client:
            back, front = wait_for(lambda: ask("/beside")), ask("/")
        assert_intact(front, secret)
        assert_intact(back, secret)
        assert front["shared"] == sorted([str(port), "9000"])
        assert [each["env"]["NVIDIA_VISIBLE_DEVICES"] for each in (front, back)] == ["void", "0"]
        # The engine would ask only after 10 s.
        name = docker.run("ps", "-q", f"--filter=name={start[-1]}.front")
        docker.run("exec", name, "sh", "-c", docker.inspect(name)["Config"]["Healthcheck"]["Test"][1])
        assert "GET /?a=$b&c='d' " in docker.run("logs", name)
    finally:
        compose("down", THE_KEY=secret)
