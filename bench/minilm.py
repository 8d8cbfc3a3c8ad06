"""MiniLM's files, copies of it that share no weights, and requests that use all of them."""

import functools
import random
import subprocess
import sys
from pathlib import Path

from bench import texts

NAME = "sentence-transformers/all-MiniLM-L6-v2"
LARGE_BATCH = 128
_FILES = """
config.json model.safetensors modules.json sentence_bert_config.json config_sentence_transformers.json tokenizer.json
tokenizer_config.json special_tokens_map.json vocab.txt 1_Pooling/config.json
"""


@functools.cache
def folder() -> Path:
    """Download the files unless they are cached."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    paths = [try_to_load_from_cache(NAME, file) or hf_hub_download(NAME, file) for file in _FILES.split()]
    return Path(paths[0]).parent


def write_copies(parent: Path, count: int) -> list[Path]:
    copies = [parent / f"minilm-{number}" for number in range(1, count + 1)]
    for copy in copies:
        for file in _FILES.split():
            (copy / file).parent.mkdir(parents=True, exist_ok=True)
            (copy / file).write_bytes((folder() / file).read_bytes())
    # In another process: libraries mapped into this one would take a share of the contenders' PSS.
    subprocess.run([sys.executable, Path(__file__).with_name("perturb.py"), *copies], check=True)
    return copies


def requests() -> list[list[str]]:
    """The large batch draws on the whole vocabulary, because mapped weights that are never read would cost nothing."""
    chance = random.Random(3)
    words = [word for word in (folder() / "vocab.txt").read_text(encoding="utf-8").split() if word.isalnum()]
    large = [" ".join(chance.sample(words, chance.randint(texts.SHORTEST, texts.LONGEST))) for _ in range(LARGE_BATCH)]
    # One of every length, because kernels keep something for each shape that they meet.
    singles = [[text] for text in texts.generate(texts.LONGEST - texts.SHORTEST + 1, seed=3)]
    return [*singles, large]
