"""`stoker doctor`, against stand-ins for the driver, for /sys and for a CUDA torch, and against real CPU torch."""

import json
import socket
import sys
import threading
import venv
from datetime import date

import pytest
from typer.testing import CliRunner

from stoker.cli.main import app
from stoker.core.doctor.computing import check_torch
from stoker.core.doctor.containers import check_engine
from stoker.core.doctor.hardware import check_cards, check_driver
from stoker.core.doctor.readings import CdiSpec, Engine, Nvml, Trial
from stoker.core.gpus.cards import Card
from stoker.facts.cuda import last_days_of_support
from stoker.host.containers.errors import CARDS_FIX
from stoker.host.survey import machine, trials
from stoker.host.survey.driver import read_kernel
from tests.preflight.conftest import A_V100, AN_L4, L4, V100, write_program

TODAY = date(2026, 12, 25)
OLD = Card(V100, "Tesla V100-SXM2-32GB", 32 << 30, 0, capability=(7, 0), driver="580.65.06")
NEW = Card(L4, "NVIDIA L4", 22 << 30, 1, capability=(8, 9), driver="550.54.14")

# It is not torch. It multiplies in Python, and on the V100 does whatever the test has put in.
STANDIN_TORCH = """
import os, time, types
__version__, float32 = "2.13.0+cu130", None
version = types.SimpleNamespace(cuda="13.0")

class Matrix(list):
    def __matmul__(self, other):
        return Matrix([sum(a * b for a, b in zip(row, column)) for column in zip(*other)] for row in self)
    def __add__(self, number):
        return Matrix([value + number for value in row] for row in self)
    def tolist(self):
        return list(self)

def tensor(rows, dtype, device):
    if os.environ["CUDA_VISIBLE_DEVICES"] == {card!r}:
        {fault}
    return Matrix(rows)
"""


@pytest.fixture
def doctor(tmp_path, monkeypatch):
    """Runs it on a made-up root folder, with an empty PATH and a Python that has nothing installed."""
    venv.create(tmp_path / "env", symlinks=True)
    monkeypatch.setattr(machine, "ROOT", tmp_path / "root")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def run(*options, code=0, python=tmp_path / "env"):
        result = CliRunner().invoke(app, ["doctor", "--python", str(python), *options], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in options else result.output

    def install_torch(fault="pass", source=STANDIN_TORCH):
        [folder] = (tmp_path / "env").glob("lib/*/site-packages")
        (folder / "torch.py").write_text(source.format(card=V100, fault=fault))

    run.install_torch = install_torch
    return run


def about(report, subject):
    return [
        (each["status"], f"{each['message']} {each['fix']}") for each in report["checks"] if each["subject"] == subject
    ]


def only(checks):
    [check] = [each for each in checks if each.status != "ok"]
    return check.status, f"{check.message} {check.fix}"


def test_no_card_no_engine_and_no_torch_is_no_failure(doctor, with_cards):
    with_cards(status=12)  # what NVML's binding raises where there is no library
    text = doctor()
    assert all(words in text for words in ("no NVIDIA card", "Neither Docker nor Podman", "has no torch"))
    assert text.endswith("Nothing is broken.\n")


def test_each_card_is_tried_by_itself_and_a_failure_names_a_version_that_works(doctor, with_cards):
    with_cards(A_V100, AN_L4)
    doctor.install_torch("raise RuntimeError('CUDA error: no kernel image is available for execution on the device')")
    report = doctor("--json", code=1)
    assert (report["driver"], report["cuda"]) == ("580.65.06", "13.0")
    assert report["cards"][1] == {"id": L4, "name": "L4", "memory_bytes": 23034 << 20, "capability": "8.9"}
    assert [status for status, _ in about(report, "card")] == ["ok", "warning", "ok"]
    old, new = about(report, "torch")
    assert (old[0], new[0]) == ("error", "ok")
    assert "has no code for this card. Use `torch==2.13.*` from PyTorch's cu126 index" in old[1]
    assert "pip install --force-reinstall 'torch==2.13.*' --index-url https://download.pytorch.org/whl/cu126" in old[1]


@pytest.mark.parametrize(
    ("fault", "words"),
    [("rows = [[0] * 64] * 64", "a wrong answer"), ("os.kill(os.getpid(), 11)", "crashed (Segmentation fault)")],
)
def test_a_kernel_that_goes_wrong_without_an_exception(doctor, with_cards, fault, words):
    with_cards(A_V100)
    doctor.install_torch(fault)
    assert words in doctor(code=1)


def test_a_trial_that_hangs_is_ended(doctor, with_cards, monkeypatch):
    with_cards(A_V100)
    doctor.install_torch("time.sleep(1000)")
    monkeypatch.setattr(trials, "PATIENCE", 0.3)
    assert "gave no answer" in doctor(code=1)


def test_hidden_split_and_lost_cards_are_named_and_not_tried(doctor, with_cards, monkeypatch):
    with_cards(A_V100.replace("7.0", "8.0 mig"), AN_L4, "GPU-c L4 1 1 8.9 lost")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    doctor.install_torch("raise SystemExit(1)")
    report = doctor("--json", code=1)
    lost, split, hidden = about(report, "card")
    assert (lost[0], split[0], hidden[0]) == ("error", "warning", "note")
    assert ("GPU is lost" in lost[1], "-mig 0" in split[1], "hides it" in hidden[1]) == (True, True, True)
    assert [status for status, _ in about(report, "torch")] == ["ok"]


def test_a_python_or_a_torch_that_does_not_work(doctor, with_cards, tmp_path):
    with_cards(status=12)
    assert "is not a Python" in doctor(python=tmp_path / "absent", code=2)
    assert "exited with code 3: no" in doctor(python=write_program(tmp_path / "other", "echo no; exit 3"), code=1)
    doctor.install_torch(source="raise ImportError('libcudnn.so.9: cannot open shared object file')")
    assert "can't be imported: ImportError: libcudnn.so.9" in doctor(code=1)


@pytest.mark.slow
def test_real_cpu_torch_computes_on_the_cpu_and_is_an_error_beside_a_card(doctor, with_cards):
    if pytest.importorskip("torch.version").cuda:
        pytest.skip("this torch is a CUDA build")
    with_cards(status=12)
    assert "computes on the CPU" in doctor(python=sys.executable)
    with_cards(AN_L4)
    [(_, words)] = about(doctor("--json", python=sys.executable, code=1), "torch")
    assert "it is built without CUDA. Use `torch==2." in words


@pytest.mark.parametrize(
    ("error", "card", "status", "words"),
    [
        (
            "RuntimeError: The NVIDIA driver on your system is too old (found version 12040).",
            NEW,
            "error",
            "driver 580",
        ),
        (
            "RuntimeError: Error 804: forward compatibility was attempted on non supported HW",
            NEW,
            "error",
            "cuda-compat",
        ),
        ("RuntimeError: Error 803: system has unsupported display driver", NEW, "error", "Reboot"),
        ("RuntimeError: CUDA error: out of memory", NEW, "warning", "other programs"),
        ("RuntimeError: CUDA unknown error - this may be due to", NEW, "error", "nvidia_uvm"),
        ("RuntimeError: something new\nand a long tail", OLD, "error", "something new. Use `torch=="),
    ],
)
def test_cudas_errors_in_plain_words(error, card, status, words):
    found = only(check_torch("python", [card], [Trial("compute", "2.13.0+cu130", "13.0", error=error)]))
    assert found[0] == status
    assert words in found[1]


@pytest.mark.parametrize(
    ("code", "devices", "status", "words"),
    [
        (12, {"0x030200": None}, "error", "1 NVIDIA card, with no driver. Install"),
        (12, {"0x030000": "nouveau", "0x040300": "snd_hda_intel"}, "error", "1 NVIDIA card, with the nouveau"),
        (12, {"0x030200": "nvidia"}, "warning", "--gpus all"),
        (12, {"0x030200": "vfio-pci"}, "note", "set aside for vfio-pci"),
        (12, {"0x060400": None}, "note", "no NVIDIA card"),
        (9, {"0x030200": None}, "error", "modprobe nvidia"),
        (18, {}, "error", "its kernel module, 570.124.06. Reboot"),
        (4, {}, "error", "/dev/nvidia*"),
        (999, {}, "error", "does not work: trouble"),
    ],
)
def test_a_driver_that_is_missing_or_broken(tmp_path, code, devices, status, words):
    for at, (kind, driver) in enumerate(devices.items()):
        (device := tmp_path / f"sys/bus/pci/devices/0000:01:00.{at}").mkdir(parents=True)
        (device / "vendor").write_text("0x10de\n")
        (device / "class").write_text(f"{kind}\n")
        if driver:
            (device / "driver").symlink_to(f"../../drivers/{driver}")
    (tmp_path / "proc/driver/nvidia").mkdir(parents=True)
    line = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.124.06  Release Build\n"
    (tmp_path / "proc/driver/nvidia/version").write_text(line)
    found = only(check_driver(Nvml("trouble", code), read_kernel(tmp_path), {}, TODAY))
    assert found[0] == status
    assert words in found[1]


@pytest.mark.parametrize(
    ("version", "card", "words"),
    [
        ("535.183.01", OLD, "ended in June 2026. It gets no more security fixes. Move to branch 580."),
        ("550.54.14", NEW, "Move to branch 580 or 595 or 620."),
        ("580.65.06", OLD, None),
        ("700.1", NEW, None),
    ],
)
def test_a_branch_past_its_support(tmp_path, version, card, words):
    checks = list(
        check_driver(Nvml(version=version, cards=(card,)), read_kernel(tmp_path), last_days_of_support(), TODAY)
    )
    assert words in only(checks)[1] if words else len(checks) == 1


def test_a_setting_that_names_no_card_is_an_error_unless_it_means_to():
    def statuses(setting):
        return [each.status for each in check_cards(Nvml(version="550", cards=(NEW,)), setting)]

    assert (statuses("7"), statuses("")) == (["note", "error"], ["note"])


GOOD = CdiSpec("/var/run/cdi/nvidia.yaml", devices=("1", "all"))
STALE = CdiSpec("/etc/cdi/nvidia.yaml", devices=("1", "all"), missing_files=("/usr/lib/libcuda.so.535",))


@pytest.mark.parametrize(
    ("engine", "status", "words"),
    [
        (Engine("docker"), "warning", "nvidia-ctk runtime configure"),
        (Engine("docker", has_hook=True), "ok", "NVIDIA's hook"),
        (Engine("docker", has_cdi_hook=True, cdi=(GOOD,)), "warning", "only CDI specs"),
        (Engine("docker", is_elsewhere=True), "warning", "another machine"),
        (Engine("podman", version="3.4.4", cdi=(GOOD,)), "warning", "Podman 4.1"),
        (Engine("podman", version="5.2.0", has_hook=True), "warning", "nvidia-ctk cdi generate"),
        (Engine("podman", version="5.2.0", cdi=(STALE,)), "error", "out of date"),
        (Engine("podman", version="5.2.0", cdi=(STALE, GOOD)), "ok", "ignore `--gpus`"),
        (Engine("podman", version="5.2.0", cdi=(CdiSpec("/a", devices=("gpu1",)),)), "error", "nvidia.com/gpu=1"),
        (Engine("podman", version="5.2.0", cdi=(GOOD,), old_hook="/hook.json"), "warning", "Remove that file"),
    ],
)
def test_the_gpu_runtime(engine, status, words):
    last = list(check_engine(engine, [NEW], CARDS_FIX))[-1]
    assert last.status == status
    assert words in f"{last.message} {last.fix}"


def test_the_engine_is_the_one_that_stoker_would_use(doctor, with_cards, tmp_path):
    with_cards(AN_L4)
    write_program(tmp_path / "bin/podman", """echo '{"version": {"Version": "4.9.3"}}'""")
    [(status, words)] = about(doctor("--json"), "engine")
    assert (status, f"{tmp_path}/engine.sock is not running" in words) == ("warning", True)

    (tmp_path / "root/etc/cdi").mkdir(parents=True)
    spec = "kind: nvidia.com/gpu\ndevices:\n- name: '0'\n  containerEdits: {additionalGids: [44]}\n"
    (tmp_path / "root/etc/cdi/nvidia.yaml").write_text(spec)
    with socket.create_server(str(tmp_path / "engine.sock"), family=socket.AF_UNIX) as listener:

        def answer_as_podman():
            with listener.accept()[0] as connection:
                connection.recv(1000)
                connection.sendall(b"HTTP/1.0 200 OK\r\nApi-Version: 1.41\r\nLibpod-Api-Version: 4.9.3\r\n\r\nOK")

        threading.Thread(target=answer_as_podman, daemon=True).start()
        report = doctor("--json", code=1)
    assert about(report, "engine")[0][1].startswith("Podman 4.9.3 answers at")
    assert "--feature-flag no-additional-gids-for-device-nodes" in about(report, "runtime")[0][1]
