"""What needs no engine: reading their output, planning containers, and engines that are not there."""

import asyncio
import socket

import pytest

from stoker.core.gpus.cards import Card
from stoker.core.models import vllm
from stoker.home import Storage
from stoker.host.containers import finding
from stoker.host.containers.engine import connect
from stoker.host.containers.errors import EngineError, explain
from stoker.host.containers.image import Image, in_full
from stoker.host.containers.logs import Reading
from stoker.host.containers.progress import PullMeter
from stoker.pools.interface import Blueprint
from stoker.pools.local.containers.mounts import Mounts
from stoker.pools.planning import Prepared, containers_of, plan_for
from stoker.spec.endpoint import read_endpoint
from stoker.spec.pins import Pins

L4 = Card("GPU-a", "L4", 24 << 30)


def an_image(ports=(), variables=()):
    return Image("0" * 64, 0, (), (), ports, frozenset(variables), "", ())


def blueprint(**keys):
    return Blueprint(read_endpoint(keys), Pins(), {}, {}, name="web")


def planned(image, **keys):
    return plan_for(blueprint(image="web", **keys), {"": Prepared(image, (), None)}, [], None, 8 << 30)


@pytest.mark.parametrize(
    ("exposed", "keys", "port"),
    [
        ((), {}, 8080),
        ((8000, 8001, 8002), {}, 8000),
        ((22, 8080), {}, 8080),
        ((8000,), {"port": 9000}, 9000),
        ((8000,), {"env": {"PORT": "7000"}}, 7000),
    ],
)
def test_the_port(exposed, keys, port):
    plan = planned(an_image(exposed), **keys)
    assert (plan.probes[0].port, plan.members[0].env["PORT"]) == (port, str(port))


def test_a_cache_that_may_hold_an_images_own_model_is_not_replaced():
    assert "HF_HOME" in planned(an_image()).members[0].env
    assert "HF_HOME" not in planned(an_image(variables=["HF_HOME"])).members[0].env
    assert "HF_HOME" not in planned(an_image(), platform="vertex").members[0].env
    assert "HF_HOME" not in planned(an_image(), volumes=["/hf:/root/.cache/huggingface"]).members[0].env


def test_the_hubs_links_lead_somewhere_in_a_container_and_other_models_stay_out(tmp_path):
    snapshot, blobs, store = tmp_path / "hub/m/snapshots/1", tmp_path / "hub/m/blobs", tmp_path / "hub/blobs/ab"
    for folder in (snapshot, blobs, store):
        folder.mkdir(parents=True)
    (store / "abcd").touch()
    (store / "another model's").touch()
    (blobs / "large").symlink_to("../../blobs/ab/abcd")
    (snapshot / "model.safetensors").symlink_to("../../blobs/large")
    wanted, home = blueprint(image="web", platform="sagemaker"), tmp_path / "home"
    prepared = Mounts(Storage(home), home).prepare(wanted, containers_of(wanted.spec)[""], an_image(), snapshot)
    assert {mount.target: mount.source for mount in prepared.mounts} == {
        "/opt/ml/model": str(snapshot),
        "/opt/blobs": str(blobs),
        "/blobs/ab/abcd": str(store / "abcd"),
    }


def vllm_line(cards=(L4,), share=None, entrypoint=("vllm", "serve"), **keys):
    spec = read_endpoint({"model": "hf:acme/chat", "engine": "vllm", **keys})
    return " ".join(vllm.arguments(spec, "chat", "/m", entrypoint, cards, share))


def test_vllms_fraction_leaves_room_in_its_share_for_cudas_context():
    assert "--gpu-memory-utilization 0.312" in vllm_line(share=8 << 30)
    assert "--gpu-memory-utilization 0.92" in vllm_line(share=24 << 30)
    assert "--gpu-memory-utilization" not in vllm_line(cards=())


def test_the_users_flags_for_vllm_take_the_place_of_ours_however_they_are_spelt():
    args = "-tp 1 --gpu_memory_utilization=0.5 --served-model-name x --port 9 --no-trust-remote-code"
    assert vllm_line(cards=(L4, L4), args=args, trust_remote_code=True) == f"/m --host 0.0.0.0 {args}"
    assert "--tensor-parallel-size 2" in vllm_line(cards=4 * (L4,), args="-pp 2")
    assert vllm_line(entrypoint=("python3", "-m", "vllm.entrypoints.openai.api_server")).startswith("--model /m ")
    assert vllm_line(entrypoint=()).startswith("vllm serve /m ")


@pytest.mark.parametrize("cut", range(5))
def test_a_log_that_is_read_again_goes_on_where_it_stopped_though_its_times_repeat(cut):
    lines = [b"2026-01-01T10:00:0%dZ %b\n" % entry for entry in [(0, b"a"), (1, b"a"), (1, b"a"), (2, b"b")]]
    first = Reading((0, 0))
    before = first.new_text(b"".join(lines[:cut]) + b"Error: the engine went away\n")
    second = Reading(first.position)
    after = b"".join(map(second.new_text, lines))
    assert before + after == b"a\na\na\nb\n"


@pytest.mark.parametrize(
    "drawn",
    [
        b"\x1b[2K\raaaaaaaaaaaa: Downloading [=>  ]  524.3kB/2.097MB\r\x1b[1Bbbbbbbbbbbbb: Already exists \r",
        b"\x1b[1A\x1b[JCopying blob aaaaaaaaaaaa [=>---] 512.0KiB / 2.0MiB\r\n",
    ],
)
def test_a_pulls_bytes_are_read_from_either_engines_bars(drawn):
    reports = []
    PullMeter("web", lambda *report: reports.append(report)).feed(drawn)
    assert reports[-1] == ("Pulling web", pytest.approx(1 << 19, rel=0.001), pytest.approx(2 << 20, rel=0.001))


def test_short_names_are_docker_hubs():
    names = ["python:3", "vllm/vllm-openai", "localhost/a", "host:5000/a"]
    assert list(map(in_full, names)) == ["docker.io/library/python:3", "docker.io/vllm/vllm-openai", *names[2:]]


def test_a_denied_socket_is_told_from_a_denied_pull():
    denied = "permission denied while trying to connect to the Docker daemon socket: dial unix /d.sock"
    assert "usermod -aG docker" in str(explain("docker", None, "pull a", denied))
    assert "pull_secret" in str(explain("docker", None, "pull a", "Error response from daemon: pull access denied"))


def test_engines_that_are_absent_down_or_hung(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(finding, "_PING_SECONDS", 0.1)
    for name in ("DOCKER_HOST", "CONTAINER_HOST"):
        monkeypatch.delenv(name, raising=False)
    with socket.create_server(str(tmp_path / "hung"), family=socket.AF_UNIX):
        for setting, words in [
            (None, "neither `docker` nor `podman`"),
            ("podman", "`podman` command is not on Stoker's PATH"),
            (f"unix://{tmp_path}/down", "is not running. Start it"),
            (f"unix://{tmp_path}/hung", "gave no answer"),
        ]:
            with pytest.raises(EngineError, match=words):
                asyncio.run(connect(setting))


def test_a_server_that_has_had_no_container_contacts_no_engine(stack):
    with socket.create_server(str(stack.folder / "engine"), family=socket.AF_UNIX) as listener:
        listener.setblocking(False)
        stack.start(env={"DOCKER_HOST": f"unix://{stack.folder}/engine"}).apply(model={"gpu": 0})
        with pytest.raises(BlockingIOError):
            listener.accept()
        listener.close()
        stack.write("endpoints: {web: {image: web}}")
        assert f"Docker at unix://{stack.folder}/engine is not running" in stack.apply(code=1)
