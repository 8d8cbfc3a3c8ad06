"""Waking by fork, and the design's traps. Those that concern CUDA are in test_cards.py."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.harness import is_running, reach, wait_for

WHERE = """
import os

class Model:
    def load(self, path):
        self.loaded_in = os.getpid()
        {loading}

    def predict(self, instances):
        return [self.loaded_in == os.getpid()]
"""

TORCH = """
import numpy
import threadpoolctl
import torch
import tqdm

class Model:
    def load(self, path):
        # Each of these starts threads unless it is kept from it.
        self.weights = torch.ones(1024, 1024).double().float()
        numpy.ones((512, 512)) @ numpy.ones((512, 512))
        list(tqdm.tqdm(range(3)))
        torch.manual_seed(0)
        numpy.random.seed(0)
        torch.cuda.is_available()

    def predict(self, instances):
        import os, random
        return [{
            "product": (self.weights @ self.weights)[0, 0],
            "threads": [torch.get_num_threads(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())],
            "random": [torch.rand(1).item(), numpy.random.rand(), random.random()],
            "cuda_check": os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"],
        }]
"""


def wake_repeatedly(server, times):
    answers = []
    for _ in range(times):
        server.wait_until("sleeping")
        answers += server.predict([0])
    return answers


@pytest.mark.slow
def test_heavy_loading_leaves_a_template_whose_replicas_get_threads_and_their_own_random_numbers(serve):
    server = serve(TORCH, "--sleep-after", "20ms", "--threads", "2")
    answers = wake_repeatedly(server, 10)
    status = server.status()
    assert status["last_wake"]["source"] == "template"
    assert psutil.Process(status["pids"]["template"]).num_threads() == 1
    assert {answer["product"] for answer in answers} == {1024}
    assert {count for answer in answers for count in answer["threads"]} == {2}
    assert {answer["cuda_check"] for answer in answers} == {"1"}
    for library in range(3):
        assert len({answer["random"][library] for answer in answers}) == 10


@pytest.mark.slow
def test_a_model_that_runs_torch_on_several_threads_while_loading_does_not_hang(serve):
    source = TORCH.replace("# Each of these", "torch.set_num_threads(2)  #")
    server = serve(source, "--sleep-after", "20ms", "--threads", "2")
    assert [answer["product"] for answer in wake_repeatedly(server, 2)] == [1024, 1024]
    assert server.status()["last_wake"]["source"] == "base"


@pytest.mark.parametrize(
    ("loading", "reason"),
    [
        ("import threading, time; threading.Thread(target=time.sleep, args=[999]).start()", "leaves 2 threads running"),
        ("import onnxruntime", "uses ONNX Runtime"),
        ("import subprocess; self.helper = subprocess.Popen(['sleep', '999'])", "starts another process"),
        ("import concurrent.futures as f; self.pool = f.ProcessPoolExecutor(2)", "a pipe or a connection"),
        ("import socket; self.ends = socket.socketpair()", "a pipe or a connection"),
        ("import multiprocessing as m; self.lock = m.get_context('fork').Lock()", "a lock or memory"),
    ],
)
def test_a_template_that_is_unfit_to_fork_is_discarded_and_the_model_loads_in_the_replica(serve, loading, reason):
    server = serve(WHERE.format(loading=loading), "--sleep-after", "20ms")
    assert wake_repeatedly(server, 2) == [True, True]
    assert server.status()["pids"]["template"] is None
    assert server.terminal.count(reason) == 1


def test_each_replica_reads_an_open_file_from_where_loading_left_it(serve, tmp_path):
    (tmp_path / "data").write_text("abcdef")
    source = "file = open('data', 'rb', 0)\nfile.read(1)\ndef predict(instances): return [file.read(2).decode()]"
    server = serve(source, "--sleep-after", "20ms")
    assert wake_repeatedly(server, 2) == ["bc", "bc"]
    assert server.status()["last_wake"]["source"] == "template"


def test_a_wake_starts_from_the_nearest_process_that_is_left(serve):
    server = serve(WHERE.format(loading="pass"), "--sleep-after", "20ms")
    for lost, source in [([], "template"), (["template"], "base"), ([], "template"), (["base", "template"], "spawn")]:
        pids = server.wait_until("sleeping")["pids"]
        for role in lost:
            os.kill(pids[role], signal.SIGKILL)
            wait_for(lambda role=role: server.status()["pids"][role] is None)
        assert server.predict([0]) == [False]
        assert server.status()["last_wake"]["source"] == source


def test_a_template_that_dies_as_it_is_asked_to_fork_costs_no_request(serve):
    server = serve(WHERE.format(loading="pass"), "--sleep-after", "20ms")
    for _ in range(5):
        os.kill(server.wait_until("sleeping")["pids"]["template"], signal.SIGKILL)
        assert server.predict([0]) == [False]


def test_a_replica_outlives_its_template_and_its_base(serve):
    server = serve(WHERE.format(loading="pass"))
    pids = server.status()["pids"]
    for role in ("template", "base"):
        os.kill(pids[role], signal.SIGKILL)
        wait_for(lambda role=role: not is_running(pids[role]))
        assert server.predict([0]) == [False]
    assert server.status()["pids"]["replica"] == pids["replica"]


def test_wake_by_spawn_keeps_no_process_while_asleep(serve):
    server = serve(WHERE.format(loading="pass"), "--sleep-after", "20ms", "--wake", "spawn")
    assert wake_repeatedly(server, 2) == [True, True]
    server.wait_until("sleeping")
    assert psutil.Process(server.process.pid).children() == []


def test_wakes_leave_no_descriptors_or_zombies_behind(serve):
    server = serve(WHERE.format(loading="pass"), "--sleep-after", "5ms")

    def held():
        wake_repeatedly(server, 30)
        processes = [server.process.pid, server.wait_until("sleeping")["pids"]["template"]]
        return [(process.num_fds(), len(process.children())) for process in map(psutil.Process, processes)]

    assert held() == held()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_no_worker_outlives_the_server_even_one_that_holds_the_gil(serve, tmp_path, ending):
    server = serve("""
        import ctypes, subprocess

        def predict(instances):
            subprocess.Popen(["sleep", "999"])
            open("stuck.reached", "w").close()
            ctypes.PyDLL(None).sleep(999)
    """)
    with server.send([0]):
        reach(tmp_path, "stuck")
        workers = [child.pid for child in psutil.Process(server.process.pid).children(recursive=True)]
        assert len(workers) == 4
        server.process.send_signal(ending)
    wait_for(lambda: not any(map(is_running, workers)))


def test_without_the_kernels_help_a_watcher_process_ends_the_worker():
    read_end, write_end = os.pipe()
    program = "import fcntl, time; del fcntl.F_SETSIG; from stoker.worker import lifeline; lifeline.hold(0); "
    with subprocess.Popen(
        [sys.executable, "-c", program + "print(flush=True); time.sleep(999)"], stdin=read_end, stdout=subprocess.PIPE
    ) as worker:
        worker.stdout.readline()
        assert len(psutil.Process(worker.pid).children()) == 1
        os.close(write_end)
        assert worker.wait() == -signal.SIGKILL
    os.close(read_end)
