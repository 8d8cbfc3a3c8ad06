"""The real GPU path, against stand-in driver libraries. No card is involved; tests/gpu has the tests on real ones."""

import joblib
import pytest
import torch
from sklearn.dummy import DummyRegressor

from tests import hub_models
from tests.serving.test_model_files import save_linear_onnx

A, B = "GPU-aaaaaaaa-0000", "GPU-bbbbbbbb-1111"
TWO_CARDS = f"0\n{A} L4 23034 4000\n{B} L4 23034 20000\n"

ON_CARD = """
import ctypes, os

def open_context():
    cuda = ctypes.CDLL("libcuda.so.1")
    if status := cuda.cuInit(0):
        raise RuntimeError(f"cuInit gave {{status}}")
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
    cuda.standinVisibleDevices.restype = ctypes.c_char_p
    return cuda.standinVisibleDevices().decode()

class Model:
    def load(self, path):
        self.loaded_in = os.getpid()
        {loading}

    def to(self, device):
        self.device = device
        self.cards = open_context() if device != "cpu" else None

    def predict(self, instances):
        return [[self.device, self.cards, self.loaded_in == os.getpid()]]
"""
LOADS_ON_THE_CPU = ON_CARD.format(loading="pass")
NOTHING_TO_MOVE = "def predict(instances):\n    return instances\n"
HIDES_ITS_WEIGHTS = (
    "import torch, types\nwrapper = types.SimpleNamespace(nets=[torch.nn.Linear(1, 1)])\n" + NOTHING_TO_MOVE
)

needs_a_cpu_build = pytest.mark.skipif(torch.version.cuda is not None, reason="this torch is a CUDA build")


@pytest.fixture
def with_cards(launch, libraries, tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def start(model, *options, cards=TWO_CARDS, **env):
        (tmp_path / "cards").write_text(cards)
        env |= {"LD_LIBRARY_PATH": str(libraries), "STANDIN_CARDS": str(tmp_path / "cards")}
        return launch(model, "--gpu", "auto", *options, env=env)

    return start


def test_each_wake_takes_the_emptiest_card_by_uuid_and_moves_the_model_in_the_replica(with_cards, tmp_path):
    server = with_cards(LOADS_ON_THE_CPU, "--sleep-after", "20ms").ready()
    assert server.wait_until("sleeping")["gpus"] == []
    assert server.predict([0]) == [["cuda:0", B, False]]
    server.wait_until("sleeping")
    (tmp_path / "cards").write_text(TWO_CARDS.replace("20000", "100"))
    assert server.predict([0]) == [["cuda:0", A, False]]
    assert {"fork", "context", "move"} <= server.status()["last_wake"]["phases"].keys()


@pytest.mark.parametrize(
    ("gpu", "situation", "expected"),
    [
        ("2", {"cards": f"0\n{A} L4 23034 22500\n{B} L4 23034 22600\n"}, [B, A]),
        ("2GiB", {"CUDA_VISIBLE_DEVICES": "0"}, [A]),
        ("2GiB", {"cards": f"0\n{A} GB10 0 0\n"}, [A]),
    ],
)
def test_the_status_names_the_cards_that_the_model_has(with_cards, gpu, situation, expected):
    server = with_cards(LOADS_ON_THE_CPU, "--gpu", gpu, **situation).ready()
    assert server.predict([0]) == [["cuda:0", ",".join(expected), False]]
    assert (server.status()["gpus"], server.status()["device"]) == (expected, "cuda")


def test_auto_with_no_card_uses_the_cpu_and_says_so(with_cards):
    server = with_cards(LOADS_ON_THE_CPU, cards="0\n").ready()
    assert server.predict([0]) == [["cpu", None, False]]
    assert (server.status()["device"], server.status()["detail"]) == ("cpu", "no NVIDIA card was found")


def test_auto_says_so_when_a_model_has_nothing_to_move(with_cards):
    status = with_cards(NOTHING_TO_MOVE).ready().status()
    assert status["device"] == "cpu"
    assert "nothing of this model is on its card" in status["detail"]


@pytest.mark.slow
def test_scikit_learn_takes_no_card_and_may_not_ask_for_one(with_cards, tmp_path):
    joblib.dump(DummyRegressor().fit([[0]], [1]), tmp_path / "a.joblib")
    assert "can't use a GPU" in with_cards("a.joblib", "--gpu", "1").fails()
    assert with_cards("a.joblib").ready().status()["gpus"] == []


@pytest.mark.parametrize(
    ("model", "gpu", "situation", "words"),
    [
        (LOADS_ON_THE_CPU, "auto", {"cards": "18\n"}, "The NVIDIA driver does not work"),
        (LOADS_ON_THE_CPU, "auto", {"CUDA_VISIBLE_DEVICES": "7"}, "names none of its 2 cards"),
        (LOADS_ON_THE_CPU, "1", {"cards": "0\n"}, "no NVIDIA card was found"),
        (LOADS_ON_THE_CPU, "3", {}, "there are only 2"),
        (LOADS_ON_THE_CPU, "22GiB", {}, "3.0 GiB held by other programs"),
        (LOADS_ON_THE_CPU, "1", {}, "a whole card"),
        (LOADS_ON_THE_CPU.replace('open_context() if device != "cpu" else ', ""), "auto", {}, "no CUDA context"),
        (NOTHING_TO_MOVE, "2GiB", {}, "no CUDA context"),
        (ON_CARD.format(loading="import torch; self.net = torch.nn.Linear(1, 1)"), "auto", {}, "still in host memory"),
        (HIDES_ITS_WEIGHTS, "auto", {}, "still in host memory"),
    ],
    ids=[
        "driver",
        "hidden",
        "none",
        "too few",
        "too full",
        "not whole",
        "idle to()",
        "nothing moved",
        "weights left behind",
        "wrapped",
    ],
)
@pytest.mark.slow
def test_a_model_that_should_be_on_a_card_never_runs_on_the_cpu(with_cards, model, gpu, situation, words):
    assert words in with_cards(model, "--gpu", gpu, **situation).fails()


@needs_a_cpu_build
@pytest.mark.slow
def test_a_torch_without_cuda_is_an_error_on_a_machine_with_cards(with_cards):
    assert "built without CUDA" in with_cards(f"hf:{hub_models.SENTIMENT}").fails()


def test_an_onnx_runtime_without_cuda_is_an_error_on_a_machine_with_cards(with_cards, tmp_path):
    save_linear_onnx(tmp_path / "a.onnx")
    assert "onnxruntime-gpu" in with_cards("a.onnx").fails()


def test_code_that_starts_cuda_while_loading_is_loaded_in_the_replica_instead(with_cards):
    server = with_cards(ON_CARD.format(loading="open_context()"), "--sleep-after", "20ms").ready()
    assert server.wait_until("sleeping")["pids"]["template"] is None
    assert server.predict([0]) == [["cuda:0", B, True]]
    assert "Loading the model initialises CUDA" in server.terminal


@needs_a_cpu_build
@pytest.mark.parametrize("first_line", ["import torch", "pass"], ids=["torch in the base", "torch imported later"])
@pytest.mark.slow
def test_torch_is_stopped_where_it_reaches_for_cuda_even_if_the_error_would_be_caught(with_cards, tmp_path, first_line):
    loading = """import torch
        try:
            torch.ones(1).to("cuda")
        except BaseException:
            open("got past", "a").write(f"{os.getpid()}")"""
    server = with_cards(first_line + ON_CARD.format(loading=loading)).ready()
    assert server.predict([0]) == [["cuda:0", B, True]]
    assert (tmp_path / "got past").read_text() == str(server.status()["pids"]["replica"])


def test_an_import_that_starts_cuda_in_the_base_leads_to_fresh_processes(with_cards, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "scipy.py").write_text("import ctypes\nctypes.CDLL('libcuda.so.1').cuInit(0)")
    server = with_cards("import scipy" + LOADS_ON_THE_CPU, PYTHONPATH=str(tmp_path / "site")).ready()
    assert server.predict([0]) == [["cuda:0", B, True]]
    assert server.status()["pids"]["base"] is None


def test_cuda_that_fails_after_a_fork_without_warning_leads_to_fresh_processes(with_cards):
    server = with_cards(ON_CARD.format(loading='ctypes.CDLL("libcuda.so.1")'), CUDA_STANDIN_SECRETIVE="1").ready()
    assert server.predict([0]) == [["cuda:0", B, True]]
    assert "can't start CUDA after a fork" in server.terminal
    assert "Traceback" not in server.terminal


def test_a_broken_context_gets_the_replica_replaced_whatever_the_exception_says(with_cards):
    faulty = """
        if instances == ["fault"]:
            ctypes.CDLL("libcuda.so.1").standinFault()
        if instances != [0]:
            raise ValueError("something went wrong")
        return [["""
    server = with_cards(LOADS_ON_THE_CPU.replace("\n        return [[", faulty)).ready()
    assert [server.post([instance]).json()["code"] for instance in ("bad", "fault")] == ["bad_input", "cuda_error"]
    assert server.predict([0]) == [["cuda:0", B, False]]
    assert server.status()["starts"] == 2
