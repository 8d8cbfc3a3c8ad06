"""What can be told of the SSH client's use with no machine."""

import asyncio
import resource
import subprocess
from pathlib import Path

import pytest

from stoker.pools.machines.acquaintance import Acquaintance
from stoker.pools.machines.interface import Login, Refused, Unreachable, WrongHostKey
from stoker.pools.machines.smi import cards_in
from stoker.pools.machines.ssh import keys, words
from stoker.pools.machines.ssh.errors import explain
from stoker.pools.machines.ssh.options import destination, options
from stoker.pools.machines.ssh.program import run_program
from stoker.pools.machines.ssh.shell import SshShell
from stoker.spec.errors import Mistakes
from stoker.spec.pools import read_pool

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIIyvq6W7KzdhhVnp+M5CgOs+tuDjSocl95JHbupuwQjV"


def pool(**keys):
    return read_pool({"kind": "ssh", "host": "gpu1", **keys}, "lab")


@pytest.mark.parametrize(
    ("host", "parts"),
    [
        ("gpu1", ("gpu1", None, None)),
        ("ssh://ml@gpu1.example.com:2222", ("gpu1.example.com", 2222, "ml")),
        ("ml@example.com@[2001:db8::7]:22", ("2001:db8::7", 22, "ml@example.com")),
    ],
)
def test_a_host_is_taken_apart(host, parts):
    login = Acquaintance().login(pool(host=host, host_key=f"gpu1 {KEY} root@gpu1"))
    assert (login.host, login.port, login.user, login.host_keys) == (*parts, (KEY,))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        *(
            ({"host": host}, "is not a host")
            for host in ("-v", "-v@gpu1", "ml@-v", "a b", "gpu1:0", "gpu1:70000", "$a")
        ),
        ({"key": "id_ed25519"}, "full path"),
        ({"key": "~/.ssh/id_ed25519.pub"}, "public half"),
        ({"key": "-----BEGIN OPENSSH PRIVATE KEY-----\nsesame"}, "Give its path"),
        ({"host_key": "SHA256:58Fhtsbpr0rcauAphf4x1Eu"}, "not a public host key"),
        ({"host_key": KEY[:-8]}, "not a public host key"),
        ({"hostname": "gpu2"}, "host"),
    ],
)
def test_bad_keys_are_explained(keys, said):
    with pytest.raises(Mistakes) as caught:
        pool(**keys)
    assert said in str(caught.value)
    assert "sesame" not in str(caught.value)


def test_another_user_or_spelling_keeps_the_pin():
    known = Acquaintance()
    known.pin(pool(host="ml@gpu1"), Login("gpu1", host_keys=[KEY]))
    pins = [known.login(pool(host=host)).host_keys for host in ("root@GPU1:22", "ml@gpu1:23", "ml@gpu2")]
    assert pins == [(KEY,), (), ()]


def test_a_users_configuration_finds_the_way_and_loosens_nothing(tmp_path):
    loose = ["ForwardAgent yes", "ForwardX11 yes", "StrictHostKeyChecking no", "UpdateHostKeys yes", "ControlPersist 9"]
    loose += ["UserKnownHostsFile /theirs", "RemoteForward 9000 localhost:8751", "RemoteCommand tmux"]
    (tmp_path / "config").write_text("\n".join(["Host gpu1", "ProxyJump door", "User ml", *loose]))

    def settings(login):
        command = ["ssh", "-G", "-F", tmp_path / "config", *options(login, Path("/a b/pins")), *destination(login)]
        return dict(line.split(" ", 1) for line in subprocess.check_output(command, text=True).splitlines())

    owned = settings(Login("gpu1", reads_config=True))
    assert (owned["proxyjump"], owned["user"], owned["userknownhostsfile"]) == ("door", "ml", "/a b/pins")
    assert (owned["stricthostkeychecking"], owned["batchmode"]) == ("true", "yes")
    assert {owned[name] for name in ("forwardagent", "forwardx11", "updatehostkeys", "controlpersist")} <= {
        "no",
        "false",
    }
    assert not {"remoteforward", "remotecommand"} & owned.keys()
    rented = settings(Login("gpu1", user="stoker"))
    assert ("proxyjump" in rented, rented["identityagent"]) == (False, "none")
    assert destination(Login("-v"))[-2:] == ["--", "-v"]


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_words_arrive_as_they_are(shell):
    odd = ["a b", "it's", "\n", "x\n\n'y'\n", "$HOME `id` \\n !", "", "é*", "-n"]
    line = words.line_for(["sh", "-c", 'printf "%s\\0" "$@"; cat', "sh", *odd], as_root=False)
    output = subprocess.check_output([shell, "-c", words.READER], input=line + b"rest\n").decode()
    assert output.removeprefix(f"{words.BEGUN}\n").split("\0") == [*odd, "rest\n"]


@pytest.mark.parametrize(
    ("complaint", "kind", "said"),
    [
        ("ssh: Could not resolve hostname gpu1: Name or service not known", Unreachable, "Check its spelling"),
        ("ssh: connect to host gpu1 port 22: No route to host", Unreachable, "switched on"),
        ("Timeout, server gpu1 not responding.", Unreachable, "does not answer"),
        ("Host key verification failed.", Refused, "jump host"),
        ("No ED25519 host key is known for stoker-machine and you have requested strict", WrongHostKey, "`host_key`"),
        ("WARNING: UNPROTECTED PRIVATE KEY FILE!\nml@gpu1: Permission denied (publickey).", Refused, "chmod 600"),
        ("something \x1b[2Jnew", Unreachable, "something  [2Jnew"),
    ],
)
def test_complaints_are_put_in_plain_words(complaint, kind, said):
    error = explain(Login("gpu1", reads_config=True), complaint)
    assert (type(error), said in str(error)) == (kind, True), error


def test_keys_are_made_and_a_missing_client_is_named(tmp_path, monkeypatch):
    pair = asyncio.run(keys.make_key_pair())
    keys.write_key(tmp_path / "key", pair.private)
    assert subprocess.check_output(["ssh-keygen", "-yf", tmp_path / "key"], text=True).strip() == pair.public
    assert keys.fingerprint(pair.public) in subprocess.check_output(["ssh-keygen", "-lf", tmp_path / "key"], text=True)

    async def connect():
        shell = SshShell(Login("127.0.0.1"))
        try:
            await shell.connect()
        finally:
            await shell.close()

    monkeypatch.setenv("PATH", str(tmp_path))
    for call in (connect, keys.make_key_pair):
        with pytest.raises(Refused, match="openssh-client"):
            asyncio.run(call())


def test_a_server_that_is_out_of_descriptors_is_only_out_of_touch_for_now():
    """Renewals of a lease, and the watch for a reboot, go on after Unreachable and after nothing else."""

    async def starved():
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        try:
            await run_program(["ssh", "-V"])
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)

    with pytest.raises(Unreachable, match=r"could not run `ssh`: .*Too many open files") as caught:
        asyncio.run(starved())
    assert not isinstance(caught.value, Refused)


def test_cards_are_read_from_new_and_old_drivers():
    table = "0, GPU-aa, NVIDIA L4, 23034, 580.65.06, 8.9\n1, GPU-bb, Tesla K80, 11441, 470.256.02\n"
    table += "2, GPU-cc, NVIDIA GB10, [N/A], 580.95, 12.1\nUnable to determine the device handle for GPU3\n"
    assert [(c.index, c.id, c.name, c.memory_bytes, c.driver, c.capability) for c in cards_in(table)] == [
        (0, "GPU-aa", "NVIDIA L4", 23034 << 20, "580.65.06", (8, 9)),
        (1, "GPU-bb", "Tesla K80", 11441 << 20, "470.256.02", None),
        (2, "GPU-cc", "NVIDIA GB10", None, "580.95", (12, 1)),
    ]
