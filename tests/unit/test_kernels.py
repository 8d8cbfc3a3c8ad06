"""The kernel trial, with real kernels and a made-up clock."""

import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")


@pytest.mark.parametrize(
    ("onednn_seconds", "error", "verdict"),
    [
        ([0.5] * 6, 0, "onednn"),
        ([9, 0.5, 9, 0.5, 0.5, 0.5], 0, "onednn"),
        ([0.5, 0.5, 1, 0.5, 1, 0.5], 0, "stock"),
        ([0.9, 0.85, 0.93, 0.85, 0.93, 0.85], 0, "onednn"),
        ([0.9, 0.93, 0.85, 0.93, 0.85, 0.93], 0, "stock"),
        ([0.95] * 6, 0, "stock"),
        ([0.5] * 6, 0.001, "stock"),
    ],
    ids=["faster", "one stall", "not reliably", "a tenth in most", "a tenth in few", "barely", "other answers"],
)
def test_a_kernel_must_be_clearly_faster_and_give_equal_answers(onednn_seconds, error, verdict):
    from stoker.worker.models.hf import kernels

    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.GELU(), torch.nn.Linear(256, 3, bias=False))
    inputs = torch.randn(2, 5, 64)
    now, durations, operators = [0.0], iter(onednn_seconds), set()

    @torch.inference_mode()
    def predict(texts):
        with torch.autograd.profiler.profile() as profile:
            outputs = network(inputs)
        operators.update(called := {event.name for event in profile.function_events})
        on_onednn = "mkldnn::_linear_pointwise" in called
        if len(texts) == 1:
            now[0] += next(durations) if on_onednn else 1
        return [{"scores": outputs + error * on_onednn}]

    assert kernels.trial(network, predict, clock=lambda: now[0]) == verdict
    assert {"mkldnn::_linear_pointwise", "aten::linear"} <= operators
    assert "forward" not in vars(network[0])
