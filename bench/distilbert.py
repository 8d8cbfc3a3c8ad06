"""The real model: its files, and the answers that every contender must give."""

import functools
import json
import os
import subprocess
import sys
from typing import Any

from bench import texts
from bench.results import Failure

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
# Far above fp32's rounding across kernels and paddings, and below what 16-bit arithmetic does to an unsure score.
TOLERANCE = 1e-4
PROBES = ["A warm and clever film with a lovely ending.", *texts.generate(5, seed=0)]

_FILES = ["config.json", "model.safetensors", "tokenizer_config.json", "vocab.txt"]
_UNTRAINED = "BENCH_UNTRAINED_MODEL"  # in the environment, so that it survives the restart inside the namespace


def use_untrained() -> None:
    """For a machine that can't download: DistilBERT's shape and size, with random weights."""
    if _UNTRAINED not in os.environ:
        path = os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "stoker-bench", "bert")
        subprocess.run([sys.executable, os.path.join(os.path.dirname(__file__), "untrained.py"), path], check=True)
        os.environ[_UNTRAINED] = path


def stoker_argument() -> str:
    return os.environ.get(_UNTRAINED) or f"hf:{NAME}"


@functools.cache
def folder() -> str:
    """Download the files unless they are cached."""
    if untrained := os.environ.get(_UNTRAINED):
        return untrained
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    paths = [try_to_load_from_cache(NAME, file) or hf_hub_download(NAME, file) for file in _FILES]
    return os.path.dirname(paths[0])


@functools.cache
def expected() -> dict[str, Any]:
    """Computed in another process: libraries mapped into this one would take a share of the contenders' PSS."""
    script = os.path.join(os.path.dirname(__file__), "servers", "model.py")
    env = {**os.environ, "BENCH_MODEL": folder(), "BENCH_THREADS": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    answers = json.loads(subprocess.check_output([sys.executable, script, *PROBES], env=env))
    return dict(zip(PROBES, answers, strict=True))


def check(text: str, answer: Any) -> None:
    wanted = expected()[text]
    try:
        agrees = answer["label"] == wanted["label"] and abs(answer["score"] - wanted["score"]) <= TOLERANCE
    except (KeyError, TypeError):
        agrees = False
    if not agrees:
        raise Failure(f"answered {answer} where transformers answers {wanted}")
