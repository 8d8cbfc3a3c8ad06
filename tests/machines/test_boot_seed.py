"""The seed and its watchdog, run for real in a stand-in for a machine, where sleeping only moves the uptime on."""

import fcntl
import os
import shutil
import subprocess

import pytest

from stoker.pools.machines.boot import seed as seeds
from stoker.pools.machines.boot.setup import inspection, setup, trial
from tests.machines.boot_box import Box

LOGIN_KEY = "ssh-ed25519 " + "A" * 68 + " it's $(touch $ROOT/oops) `touch $ROOT/oops`"
HOST_KEY = "first line\n" + "b" * 400 + "\nlast line"
# What is to happen at a time is a file of that name. A machine that is off runs nothing more.
SLEEP = """
    read -r now _ <"$ROOT/proc/uptime"; now=$((${now%.*} + $1)); echo "$now.50 1.00" >"$ROOT/proc/uptime"
    [ ! -e "$ROOT/at/$now" ] || . "$ROOT/at/$now"
    [ ! -e "$ROOT/off" ] && [ $now -lt 999 ] || kill $PPID"""


class Vm(Box):
    """It is 30 seconds into its boot, with 10 of grace."""

    def __init__(self, root, spot_on=None):
        super().__init__(root)
        self.seed = seeds.seed(login_key=LOGIN_KEY, host_key=HOST_KEY, spot_on=spot_on, grace=10, root=str(root))
        self.program = f"{root}{seeds.renewal(0)[0]}"
        self.write("etc/ssh/sshd_config", "Include /etc/ssh/sshd_config.d/*.conf\n")
        self.tool("sleep", SLEEP)
        self.tool("poweroff", 'cp "$ROOT/proc/uptime" "$ROOT/off"')

    def sow(self):
        with self.write("run/stoker-lease/watched", "").open() as watched:
            fcntl.flock(watched, fcntl.LOCK_EX)  # as a watchdog does
            return self.run("/bin/sh", "-s", given=self.seed.encode())

    def watch(self):
        """The uptime at which it powers off."""
        self.run(self.program, "watch")
        return int(self.read("off").partition(".")[0]) if (self.root / "off").exists() else None

    def renew_at(self, time, seconds):
        self.write(f"at/{time}", f'{self.program} renew {seconds}; echo $? >"$ROOT/renewed"')


@pytest.fixture
def vm(tmp_path):
    vm = Vm(tmp_path)
    assert vm.sow().stderr == b""
    return vm


def test_the_seed_is_idempotent_and_leaves_a_replaced_host_key(vm):
    assert len(vm.seed) < 12_000
    assert vm.calls()[0] == "systemctl enable stoker-lease.service"
    assert "Restart=always" in vm.read("etc/systemd/system/stoker-lease.service")
    key = vm.root / seeds.HOST_KEY.lstrip("/")
    assert (key.read_text(), key.stat().st_mode & 0o777) == (f"{HOST_KEY}\n", 0o600)
    assert vm.read("etc/ssh/sshd_config.d/00-stoker.conf") == f"HostKey {seeds.HOST_KEY}\n"
    assert vm.read("etc/sudoers.d/stoker") == "stoker ALL=(ALL) NOPASSWD:ALL\n"

    key.write_text("replaced")
    vm.write("etc/ssh/sshd_config", "Port 22\n")
    vm.sow(), vm.sow()
    assert key.read_text() == "replaced"
    assert vm.read("home/stoker/.ssh/authorized_keys").strip() == LOGIN_KEY
    assert vm.read("etc/ssh/sshd_config") == f"HostKey {seeds.HOST_KEY}\nPort 22\n"
    assert vm.calls("useradd") == []
    assert not (vm.root / "oops").exists()

    # As for a machine whose image is this one's disk.
    vm.seed = seeds.seed(login_key="ssh-ed25519 another", host_key="pinned anew", root=str(vm.root))
    vm.sow()
    assert key.read_text() == "pinned anew\n"


def test_the_watchdog_is_started_first_and_without_systemd_if_need_be(tmp_path):
    vm = Vm(tmp_path)
    for name in ("systemctl", "useradd"):
        vm.tool(name, "false")
    vm.run("/bin/sh", "-s", given=vm.seed.encode())
    assert [call.split()[:2] for call in vm.calls("systemctl start", "setsid", "useradd")] == [
        ["systemctl", "start"],
        ["setsid", "/usr/local/sbin/stoker-lease"],
        ["useradd", "--create-home"],
    ]
    assert b"does not start" in vm.run(vm.program, "renew", "60").stderr


def test_with_no_lease_it_stops_containers_and_powers_off_after_the_grace(vm):
    vm.write("containers", "a\nb\n")
    assert vm.watch() == 40
    assert vm.calls("docker", "poweroff", "curl") == ["docker ps -q", "docker stop -t 30 a b", "poweroff"]
    late = vm.run(vm.program, "renew", "60")
    assert (late.returncode, b"is powering off" in late.stderr) == (1, True)

    vm.reboot()
    (vm.root / "off").unlink()
    vm.write("proc/uptime", "100.00 1.00\n")
    assert vm.watch() == 110


def test_it_insists_when_docker_and_the_first_try_fail(vm):
    vm.tool("docker", "false")
    vm.tool("poweroff", '[ "$1" = -f ] && cp "$ROOT/proc/uptime" "$ROOT/off"')
    assert vm.watch() == 220


@pytest.mark.parametrize(("renewals", "end"), [({38: 10, 46: 6}, 52), ({32: 500, 34: 2}, 36), ({32: 500, 34: 0}, 34)])
def test_the_last_renewal_counts(vm, renewals, end):
    for time, seconds in renewals.items():
        vm.renew_at(time, seconds)
    assert (vm.watch(), vm.read("renewed")) == (end, "0\n")


@pytest.mark.parametrize(
    "lease", ["", "boot-1\n", "boot-1 9e9\n", "boot-1 99 9\n", f"boot-1 {10**30}\n", "boot-0 500\n"]
)
def test_a_garbled_lease_has_run_out(vm, lease):
    vm.write("run/stoker-lease/lease", lease)
    assert vm.watch() == 40


def test_a_watchdog_that_is_restarted_gives_no_new_grace(vm):
    vm.write("at/36", "kill $PPID")
    assert (vm.watch(), vm.watch()) == (None, 40)


def test_renewals_take_only_seconds(vm):
    assert [seeds.renewal(each)[-1] for each in (-5, 0.2, float("inf"))] == ["0", "1", "999999999"]
    assert {vm.run(vm.program, "renew", each).returncode for each in ("", "-1", "1h", "09", "9" * 10)} == {2}


@pytest.mark.parametrize(
    ("cloud", "curl"),
    [
        (
            "aws",
            """case $* in
              *PUT*ttl-seconds*/latest/api/token) echo secret ;;
              *"token: secret "*/latest/meta-data/spot/instance-action) [ -e "$ROOT/wanted" ] ;;
              *) false ;;
            esac""",
        ),
        (
            "gcp",
            """case $* in
              *"Metadata-Flavor: Google "*/instance/preempted) [ -e "$ROOT/wanted" ] && echo TRUE || echo FALSE ;;
            esac""",
        ),
    ],
)
def test_a_spot_notice_leaves_a_file(tmp_path, cloud, curl):
    vm = Vm(tmp_path, cloud)
    vm.tool("curl", curl)
    vm.sow()
    vm.write("at/34", 'touch "$ROOT/wanted"')
    assert vm.watch() == 40
    assert vm.read(seeds.NOTICE.lstrip("/")) == "boot-1 34\n"


def test_shellcheck_finds_nothing(vm):
    if not shutil.which("shellcheck") and not os.environ.get("CI"):
        pytest.skip("shellcheck is not installed")
    scripts = {"setup.sh": setup(8), "inspection.sh": inspection(None), "trial.sh": trial("image", 1)}
    subprocess.run(["shellcheck", vm.program, *(vm.write(*each) for each in scripts.items())], check=True)
    # The watchdog is a quoted text in it, whose variables are meant to stay.
    subprocess.run(["shellcheck", "--exclude=SC2016", vm.write("seed.sh", vm.seed)], check=True)
