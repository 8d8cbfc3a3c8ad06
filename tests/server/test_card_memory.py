"""Learning and counting memory on the real path, against stand-in driver libraries. No card is involved."""

import pytest

from tests.harness import is_running, wait_for
from tests.server.conftest import CARD, MIB

MODEL = """
import ctypes, os, time

def use(mib):
    path = os.path.join(os.environ["USAGE"], str(os.getpid()))
    with open(os.path.join(os.environ["USAGE"], "partial"), "w") as file:
        file.write(f"{{os.environ['CUDA_VISIBLE_DEVICES']}} {{mib}}")
    os.rename(file.name, path)

class Model:
    def to(self, device):
        cuda = ctypes.CDLL("libcuda.so.1")
        cuda.cuInit(0)
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
        {moving}

    def predict(self, instances):
        if instances[0]:
            use(instances[0])
        return [{answer}]
"""


@pytest.fixture
def carded(carded):
    def define(moving, answer="1", first_line=""):
        (carded.project / "model.py").write_text(first_line + MODEL.format(moving=moving, answer=answer))

    carded.define = define
    return carded


def reserved(stack):
    return stack.client.gpus()[0].reserved_bytes // MIB


def test_the_loading_peak_and_later_growth_are_learnt_and_remembered(carded):
    done = carded.folder / "peak seen"
    carded.define(f"use(4000)\n        while not os.path.exists({str(done)!r}): time.sleep(0.01)\n        use(1000)")
    carded.start_with_card().apply("--no-wait", a=carded.keys)
    wait_for(lambda: any(file.name.isdigit() for file in carded.usage.iterdir()))
    assert reserved(carded) == 768
    done.touch()
    wait_for(lambda: reserved(carded) == 4256)
    carded.predict("a", 6000)
    wait_for(lambda: reserved(carded) == 6300)
    assert carded.client.gpus()[0].foreign_bytes == 0
    carded.client.workloads()
    carded.kill()
    carded.start_with_card().predict("a")
    assert reserved(carded) == 6300


@pytest.mark.parametrize("driver", ["blind", "old"])
def test_with_no_figure_for_a_process_its_size_comes_from_the_cards(carded, libraries, driver):
    (carded.usage / driver).touch()
    carded.set_free(20_000)
    carded.define("use(3000)")
    carded.start_with_card(libraries / driver).apply(a=carded.keys)
    wait_for(lambda: reserved(carded) == 3256)
    assert carded.client.gpus()[0].foreign_bytes == 4000 * MIB


def test_other_programs_memory_counts_and_a_model_starts_once_they_let_go(carded):
    carded.set_free(6000)
    carded.define("use(7000)")
    said = carded.start_with_card().apply(a={**carded.keys, "gpu": "8GiB", "replicas": 1}, code=1)
    assert "8.0 GiB of a card: L4 (23.4 GiB) has 17.6 GiB held by other programs" in said
    carded.set_free(9000)
    assert carded.until_state("a", "running").gpus == [CARD]


def test_a_driver_that_fails_is_an_error_until_it_works_again(carded):
    carded.define("use(100)")
    carded.start_with_card().apply(a={**carded.keys, "sleep_after": "10ms"})
    carded.until_state("a", "sleeping")
    (carded.folder / "cards").write_text("15\n")
    assert carded.post("a").json()["code"] == "start_failed"
    assert "The NVIDIA driver does not work" in carded.run("gpus", code=1)
    carded.set_free(24_000)
    wait_for(lambda: carded.post("a").status_code == 200)


def test_the_next_model_loads_only_once_the_card_shows_the_memory_as_free(carded, threads):
    carded.define("use(15000)")
    carded.start_with_card().apply(a={**carded.keys, "gpu": "16GiB"}, b={**carded.keys, "gpu": "16GiB"})
    carded.predict("a")
    replica = carded.client.workload("a").pids["replica"]
    (carded.usage / "late").touch()
    held = threads.submit(carded.predict, "b")
    wait_for(lambda: not is_running(replica))
    carded.until("b", lambda workload: workload.detail == "waiting for GPU memory to be released")
    assert [(card.reservations[0].workload, card.foreign_bytes) for card in carded.client.gpus()] == [("a", 0)]
    (carded.usage / "late").unlink()
    assert held.result() == 1


def test_a_guess_that_proves_too_small_while_loading_is_doubled(carded):
    moving = "if int(os.environ['STOKER_GPU_MEMORY']) < 2**31: raise RuntimeError('CUDA out of memory.')"
    carded.define(f"{moving}\n        use(2500)")
    carded.start_with_card().apply(a=carded.keys)
    assert "ran out of GPU memory with 768 MiB of a card reserved" in carded.run("events", "a")
    wait_for(lambda: reserved(carded) == 2756)


def test_a_declared_share_caps_the_frameworks_and_an_overrun_is_reported_and_counted(carded):
    # Stand-ins that record their calls. tests/gpu has torch's real allocator.
    (carded.project / "torch.py").write_text(
        "from types import SimpleNamespace as N\ncalls = []\n"
        "version, nn = N(cuda='13.0'), N(Module=type('M', (), {}))\n"
        "cuda = N(mem_get_info=lambda _: (0, 2**34), set_per_process_memory_fraction=lambda *it: calls.append(it))"
    )
    (carded.project / "tensorflow.py").write_text(
        "from types import SimpleNamespace as N\ncalls = []\nconfig = N(list_physical_devices=lambda _: [0], "
        "LogicalDeviceConfiguration=dict, set_logical_device_configuration=lambda *given: calls.append(given))"
    )
    carded.define("global torch, tensorflow; import torch, tensorflow", "[torch.calls, tensorflow.calls]")
    carded.start_with_card().apply(a={**carded.keys, "gpu": "4.5GiB"})
    assert carded.predict("a", 5000) == [[[0.25, 0]], [[0, [{"memory_limit": 4096}]]]]
    wait_for(lambda: reserved(carded) == 5000)
    assert "over its share of 4.5 GiB" in carded.run("events", "a")
