"""What `engine: vllm` stands for. The flags and routes are those of the version in IMAGE."""

import math
from collections.abc import Sequence

from stoker.core.gpus.cards import Card
from stoker.core.gpus.footprint import allocator_cap
from stoker.spec.endpoint import EndpointSpec

IMAGE = "vllm/vllm-openai:v0.35.0"
_PORT = 8000
_MOST_OF_A_CARD = 0.92  # vLLM's own default, where it does not measure what is free
_SHORT_FLAGS = {"-tp": "--tensor-parallel-size", "-pp": "--pipeline-parallel-size", "-dp": "--data-parallel-size"}
_ABOUT_WEIGHTS = ("-q", "offload", "--load-format", "--config", "--dtype", "--hf-overrides", "--language-model-only")

# The setting that gives vLLM its sleep routes opens all of these.
DEVELOPERS_ROUTES = (
    *("/sleep", "/wake_up", "/is_sleeping", "/release_kv_cache_memory", "/collective_rpc", "/server_info"),
    *("/reset_prefix_cache", "/reset_mm_cache", "/reset_encoder_cache", "/pause", "/resume", "/is_paused"),
    *("/abort_requests", "/init_weight_transfer_engine", "/shutdown_weight_transfer_engine", "/start_weight_update"),
    *("/start_draft_weight_update", "/update_weights", "/finish_weight_update", "/update_weight_version"),
    *("/weight_info", "/weight_checker", "/get_world_size"),
)


def port(spec: EndpointSpec) -> int:
    given = _given(spec).get("--port", "")
    return spec.port or (int(given) if given.isdecimal() else _PORT)


def variables(spec: EndpointSpec, cache: str) -> dict[str, str]:
    """What it compiles on its first start is kept in `cache` for the next."""
    sleeping = {"VLLM_SERVER_DEV_MODE": "1"} if spec.sleep_route else {}
    return {"VLLM_CACHE_ROOT": f"{cache}/vllm", "VLLM_NO_USAGE_STATS": "1", **sleeping}


def changes_the_weights(spec: EndpointSpec) -> bool:
    """Whether the user's flags may leave less on the cards than the model's files hold."""
    return any(word in flag for flag in _given(spec) for word in _ABOUT_WEIGHTS) or "--model" in _given(spec)


def arguments(
    spec: EndpointSpec, name: str, model: str, entrypoint: Sequence[str], cards: Sequence[Card], share: int | None
) -> tuple[str, ...]:
    """A flag in the user's `args` takes the place of ours."""
    given = _given(spec)
    ours: dict[str, list[str]] = {
        "--host": ["0.0.0.0"],
        "--port": [str(port(spec))],
        "--served-model-name": list(dict.fromkeys([name, *spec.aliases])),
    }
    if cards:
        ours["--tensor-parallel-size"] = [str(max(1, len(cards) // _other_parallelism(given)))]
        ours["--gpu-memory-utilization"] = [f"{_fraction(cards, share):g}"]
    if spec.dtype:
        ours["--dtype"] = [spec.dtype.value]
    if spec.trust_remote_code:
        ours["--trust-remote-code"] = []
    if spec.sleep_route:
        ours["--enable-sleep-mode"] = []
    flags = (word for flag, values in ours.items() if flag not in given for word in (flag, *values))
    return (*_opening(entrypoint, None if "--model" in given else model), *flags, *(spec.args or ()))


def _opening(entrypoint: Sequence[str], model: str | None) -> list[str]:
    """`vllm serve` takes the model first. Older images start a module that takes it as a flag."""
    program = [] if entrypoint else ["vllm", "serve"]
    is_serve = [*entrypoint, *program][-1] == "serve"
    return program + ([] if model is None else [model] if is_serve else ["--model", model])


def _fraction(cards: Sequence[Card], share: int | None) -> float:
    """vLLM leaves CUDA's context out of its fraction, and a share includes it."""
    total = cards[0].memory_bytes
    if not share or not total:
        return _MOST_OF_A_CARD
    return min(_MOST_OF_A_CARD, max(1, math.floor(1000 * allocator_cap(share) / total)) / 1000)


def _other_parallelism(given: dict[str, str]) -> int:
    sizes = (given.get(flag, "") for flag in ("--pipeline-parallel-size", "--data-parallel-size"))
    return max(1, math.prod(int(size) for size in sizes if size.isdecimal()))


def _given(spec: EndpointSpec) -> dict[str, str]:
    """The user's flags in their long spelling, each with the word after it."""
    words, given = spec.args or (), {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith("-"):
            flag, equals, value = word.partition("=")
            flag = _SHORT_FLAGS.get(flag, flag).replace("_", "-").replace("--no-", "--", 1)
            given[flag] = value if equals else following
    return given
