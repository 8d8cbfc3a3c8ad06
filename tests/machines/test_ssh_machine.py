"""The connection, the arrival and the pool of kind ssh, against a real sshd and Docker."""

import asyncio
import subprocess
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import uvloop

from stoker.home import Storage
from stoker.host.running import Launch
from stoker.pools.machines import arrival, owned
from stoker.pools.machines.boot.seed import LOGIN, seed
from stoker.pools.machines.housing import housing, source
from stoker.pools.machines.interface import Login, Unreachable, WrongHostKey
from stoker.pools.machines.ssh import keys
from stoker.pools.machines.ssh.shell import SshShell
from stoker.pools.place import Grounds
from stoker.spec.errors import SpecError
from stoker.spec.pools import read_pool
from tests.harness import recording_in, wait_for
from tests.machines.rig import ssh_pool

pytestmark = pytest.mark.machine

SMI = """#!/bin/sh
case $* in
*compute_cap*) echo "0, GPU-0a1b, NVIDIA L4, 23034, 580.65.06, 8.9" ;;
*=uuid*) echo GPU-0a1b ;;
*driver_version*) echo 580.65.06 ;;
esac
"""


@asynccontextmanager
async def shell_of(login):
    shell = SshShell(login)
    try:
        yield shell
    finally:
        await shell.close()


async def greeting(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        return await reader.read(7)
    finally:
        writer.close()


def test_a_connection_comes_back_with_its_tunnels(box):
    async def story():
        async with shell_of(box.login) as shell:
            lines = []
            result = await shell.run("sh", "-c", "cat; echo oh >&2; exit 255", given=b"a\nb", on_line=lines.append)
            assert (result.code, result.output, result.complaint) == (255, "a\nb", "oh\n")
            assert sorted(lines) == ["a", "b", "oh"]
            tunnel = await shell.forward(22)
            assert await greeting(tunnel.port) == b"SSH-2.0"

            with pytest.raises(Unreachable, match="broke"):
                await shell.run("sh", "-c", "echo; exec sleep 1000", on_line=lambda _: box.drop_connections())
            while True:  # nothing asks for the connection
                try:
                    if await greeting(tunnel.port) == b"SSH-2.0":
                        break
                except OSError:
                    await asyncio.sleep(0.05)
        with pytest.raises(OSError, match=r"refused|failed"):
            await greeting(tunnel.port)
        with pytest.raises(Unreachable, match="closed"):
            await shell.run("true")

    uvloop.run(story())


def test_apply_says_what_is_wrong_and_reads_the_cards(box, outpost_image, tmp_path):
    sightings = []
    grounds = Grounds(Storage(tmp_path), recording_in([]), lambda _, sighting: sightings.append(sighting))
    usual = {key: value for key, value in ssh_pool(box, outpost_image).items() if key != "simulate_gpus"}
    box.add_user("guest")
    stranger = uvloop.run(keys.make_key_pair())
    keys.write_key(tmp_path / "key", stranger.private)

    def survey(**changes):
        return " ".join(uvloop.run(owned.survey("lab", read_pool(usual | changes), grounds)))

    for changes, said in (
        ({"host": f"{usual['host']}:23"}, "refuses connections"),
        ({"key": str(tmp_path / "key")}, f"ml@{box.address} refuses the key"),
        ({"host_key": stranger.public}, "not the pinned one"),
        ({"host": f"guest@{box.address}"}, "usermod -aG docker guest"),
        ({"set_up": True}, "sudo with no password"),
    ):
        with pytest.raises(SpecError, match=said):
            survey(**changes)
    assert not sightings

    # The testbed's /etc is its own. The machine is its own jump host, which alone can reach its loopback.
    config = Path(f"/etc/ssh/ssh_config.d/{box.address}.conf")
    (tmp_path / "known_hosts").write_text(known := f"{box.address} {box.host_key}\n")
    login = f"User ml\nIdentityFile {box.key}\nUserKnownHostsFile {tmp_path}/known_hosts"
    config.write_text(
        f"Host door\nHostName {box.address}\n{login}\nHost gpu1\nHostName 127.0.0.1\nProxyJump door\n{login}"
    )
    (smi := box.disk / "usr/local/bin/nvidia-smi").write_text(SMI)
    smi.chmod(0o755)
    usual_hook = (hook := box.disk / "usr/local/bin/nvidia-container-runtime-hook").read_text()
    try:
        assert keys.fingerprint(box.host_key) in survey(host="gpu1")
        assert (tmp_path / "known_hosts").read_text() == known
        assert not (box.disk / "home/ml/.stoker").exists()
        owned.recall(grounds)
        assert [(card.name, card.capability) for each in sightings for card in each.cards] == 2 * [
            ("NVIDIA L4", (8, 9))
        ]

        hook.write_text("#!/bin/sh\necho 'nvidia-container-cli: device error' >&2; exit 1")
        with pytest.raises(arrival.GpuTestFailed, match="can't use its cards"):
            uvloop.run(arrival.arrive("lab", read_pool(usual), box.login, grounds.storage, print))
        assert not box.run("docker ps --all --quiet")
    finally:
        config.unlink()
        smi.unlink()
        hook.write_text(usual_hook)


def test_a_seeds_host_key_is_replaced_wherever_that_is_cut_off(new_box, tmp_path):
    async def story():
        own, first = await keys.make_key_pair(), await keys.make_key_pair()
        keys.write_key(tmp_path / "key", own.private)
        vm = new_box().boot(seed(login_key=own.public, host_key=first.private))
        seeded = login = Login(vm.address, None, LOGIN, tmp_path / "key", (first.public,))
        for cut_at in (1, 2, None):
            calls = []

            def remember(host_keys, calls=calls, cut_at=cut_at):
                nonlocal login
                calls.append(host_keys)
                if len(calls) == cut_at:
                    raise InterruptedError
                login = replace(login, host_keys=host_keys)

            async with shell_of(login) as shell:
                with suppress(InterruptedError):
                    await keys.replace_host_key(shell, remember)
        assert len(login.host_keys) == 1
        async with shell_of(login) as shell, shell_of(seeded) as outdated:
            assert (await shell.run("id", "-u", as_root=True)).output == "0\n"
            with pytest.raises(WrongHostKey):
                await outdated.connect()

    uvloop.run(story())


def test_an_outpost_is_private_and_an_upgrade_ends_no_task(box, outpost_image, tmp_path, monkeypatch):
    pool = read_pool(ssh_pool(box, outpost_image))

    def arrive(home, pool=pool):
        return arrival.arrive("lab", pool, box.login, Storage(tmp_path / home), print)

    def inside(stay, line, **env):
        launch = stay.entering(Launch(("sh", "-c", line), env), has_terminal=False)
        assert not any(value in word for value in env.values() for word in launch.arguments)
        return subprocess.check_output(launch.arguments, env=launch.env, stdin=subprocess.DEVNULL, text=True).strip()

    async def story():
        first = await arrive("home")
        folder = inside(first, "dirname $HOME")
        assert inside(first, 'echo "$KEY"', KEY="open 'sesame'") == "open 'sesame'"
        assert box.run(f"stat -c '%U %a' {folder} {folder}/outpost.sock").split() == ["ml", "700", "ml", "600"]
        # A visit's end hangs up on its process group, so the task has to have left that first.
        detach = f"setsid sh -c 'touch /tmp/detached; sleep 1000; :' {folder}/state/tasks/a >/dev/null 2>&1 &"
        task = inside(first, f"{detach} until rm /tmp/detached 2>/dev/null; do sleep 0.02; done; echo $!")
        outpost = inside(first, "cat ../pid")
        await first.close()

        own = source.own_source()
        newer = source.Source("newer", own.files | {"stoker/news.py": b"print('newer')"})
        monkeypatch.setattr(housing, "own_source", lambda: newer)
        elsewhere = pool.model_copy(update={"runtime_image": "registry.test:5000/missing"})
        second = await arrive("home", elsewhere)
        assert inside(second, f"python -I -m stoker.news; kill {task}") == "newer"
        assert inside(second, "cat ../pid") != outpost
        assert await arrival.rejoin("lab", pool, box.login, Storage(tmp_path / "another")) is None

        box.run("docker kill $(docker ps --quiet)")
        _, writer = await second.dial()
        writer.close()
        assert (inside(second, "ls ../source"), second.disk) == ("newer", first.disk)
        await second.close()
        with pytest.raises(arrival.SetUpFailed, match="could not pull"):  # which only the task had put off
            await arrive("home", elsewhere)

    uvloop.run(story())


def test_a_pool_outlasts_a_cut_and_a_reboot_but_trusts_no_other_key(lab):
    box = lab.box
    others = box.run("docker ps --quiet")  # another home's outpost, if the test above has run
    lab.write_model(answer="os.uname().nodename + ' ' + str(os.getpid())")
    lab.write(ranker={"gpu": "1GiB"})
    lab.start()
    assert keys.fingerprint(box.host_key) in lab.run("apply")
    first = lab.predict("ranker")
    assert (first.split()[0], box.open_ports()) == ("machine", {22})

    with lab.traffic("ranker") as answers:
        wait_for(lambda: answers)
        box.cut()
        box.drop_connections()
        box.mend()
        so_far = len(answers)
        wait_for(lambda: len(answers) > so_far + 2)
    assert set(answers) == {("ranker", first)}

    ssh = [each for each in psutil.Process(lab.process.pid).children() if each.name() == "ssh"]
    lab.kill()
    assert ssh
    wait_for(lambda: not any(each.is_running() for each in ssh))
    lab.start()
    lab.predict("ranker")
    assert box.run("docker ps --quiet").endswith(others)

    box.power_off()
    key = box.disk / "etc/ssh/ssh_host_ed25519_key"
    key.write_text((new := uvloop.run(keys.make_key_pair())).private)
    key.with_suffix(".pub").write_text(new.public)
    box.boot()
    wait_for(lambda: keys.fingerprint(new.public) in lab.run("events"))
    assert not box.run("docker ps --quiet")

    lab.pool["host_key"] = new.public
    lab.write(ranker={"gpu": "2GiB"})
    lab.run("apply")
    assert lab.predict("ranker").startswith("machine")

    before = set((box.disk / "home/ml/.stoker").iterdir())
    (lab.project / "stoker.yaml").write_text("jobs: {other: {run: 'true'}}")
    lab.run("apply", "--prune")
    wait_for(lambda: len(set(box.disk.glob("home/ml/.stoker/*"))) == len(before) - 1)
    assert not box.run("docker ps --quiet")
    assert len(box.run("docker ps --all --quiet").split()) == len(others.split())
