"""Which image a revision runs, and where it comes from."""

import socket
import subprocess
from contextlib import suppress

import httpx
import pytest

from tests.harness import wait_for

pytestmark = pytest.mark.engine

LOGIN = "ada:hunter2:x"
HTPASSWD = "ada:$2b$04$xXQvvY/5oO8U/T/xi1ch4eGvSz4cfL/bgPL4GpqBujJ8w5AxbXroK"


def version(site):
    return site.ask("web")["env"]["VERSION"]


def stop_and_start(site):
    site.run("stop", "web")
    wait_for(lambda: not site.containers())
    site.run("start", "web")


def test_a_revision_keeps_its_image_when_the_tag_moves_or_the_engine_loses_it(site, app):
    tag = site.publish(app, f"ENV VERSION=1 TEST={site.folder}")
    site.start().apply(web={"image": tag})
    assert version(site) == "1"
    assert "no changes" in site.apply()

    site.publish(app, f"ENV VERSION=2 TEST={site.folder}", tag=tag)
    site.run("stop", "web")
    wait_for(lambda: not site.containers())
    site.engine.run("rmi", "--force", site.engine.inspect(*site.held_images())["Id"])
    site.run("start", "web")
    assert version(site) == "1"

    site.run("restart", "web")
    assert version(site) == "2"
    site.run("rollback", "web")
    assert version(site) == "1"


def test_an_image_that_was_built_here_is_not_pulled_and_applying_picks_up_a_new_build(site, app):
    tag = site.derive(app, "ENV VERSION=1", tag=site.engine.new_name().rpartition("/")[2])
    site.start().apply(web={"image": tag})
    site.derive(app, "ENV VERSION=2", tag=tag)
    stop_and_start(site)
    assert version(site) == "1"
    site.apply()
    assert version(site) == "2"
    assert "pull" not in site.run("events").lower()


@pytest.fixture
def private_registry(tmp_path):
    """On loopback, which Docker reaches without TLS. Podman is told to for as long as it runs."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    (tmp_path / "htpasswd").write_text(HTPASSWD)
    (tmp_path / "registry.yaml").write_text(
        f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {tmp_path}/registry}}}}\nhttp: {{addr: '{address}'}}\n"
        f"auth: {{htpasswd: {{realm: test, path: {tmp_path}/htpasswd}}}}"
    )
    process = subprocess.Popen(["docker-registry", "serve", tmp_path / "registry.yaml"], stderr=subprocess.DEVNULL)

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/v2/", trust_env=False).status_code == 401

    wait_for(is_up)
    yield address, process
    process.kill()
    process.wait()


def test_a_private_image_needs_its_secret_and_a_copy_serves_when_the_registry_is_down(site, docker, private_registry):
    address, process = private_registry
    tag, folder = f"{address}/private", site.folder / "private"
    folder.mkdir()
    (folder / "Dockerfile").write_text(
        f"FROM {docker.registry}/busybox\nRUN head -c 3000000 /dev/urandom > /noise; echo 7 > /tmp/index.html\n"
        'CMD ["httpd", "-f", "-p", "8080", "-h", "/tmp"]'
    )
    docker.run("build", "--no-cache", "--tag", tag, folder)
    user, _, password = LOGIN.partition(":")
    docker.run("--config", folder, "login", "--username", user, "--password-stdin", address, stdin=password)
    docker.run("--config", folder, "push", tag)
    docker.run("rmi", tag)

    site.start()
    assert "set `pull_secret`" in site.apply(web={"image": tag}, code=1)
    site.run("secret", "set", "LOGIN", stdin=LOGIN)
    site.apply(web={"image": tag, "pull_secret": "LOGIN"})
    assert site.ask("web") == 7
    assert "hunter2" not in site.terminal

    process.kill()
    site.apply(again={"image": tag})
    assert site.ask("again") == 7
    assert "The registry can't be reached" in site.run("events", "again")
