"""A container that runs `vllm serve` on a model of the Hub is `engine: vllm`."""

import re
import shlex
from collections.abc import Sequence

from stoker.core.models import vllm
from stoker.importing import amounts, shell
from stoker.importing.entry import Data, Entry, Value
from stoker.importing.fields import Field
from stoker.spec.choices import Dtype

VLLM_PORT = 8000

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_MOST_OF_A_CARD = "0.92"


class Flags:
    """A command's words, out of which flags are taken."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)

    def take(self, flag: str, only: Sequence[str] | None = None) -> list[str] | None:
        """Its values, if it is there, and has one of those given. Hyphens and underscores are the same."""
        for start, word in enumerate(self.words):
            name, equals, value = word.partition("=")
            if name.replace("_", "-") == flag:
                later = (at for at in range(start + 1, len(self.words)) if self.words[at].startswith("-"))
                end = start + 1 if equals else next(later, len(self.words))
                values = [value] if equals else self.words[start + 1 : end]
                if only is not None and " ".join(values) not in only:
                    return None
                del self.words[start:end]
                return values
        return None

    def one(self, flag: str, only: Sequence[str] | None = None) -> str:
        return " ".join(self.take(flag, only) or ())


def as_vllm(entry: Entry) -> None:
    """Leaves the entry alone unless Stoker would start the same thing."""
    keys = entry.keys
    line = keys["run"].value if "run" in keys else ""
    is_vllms = "image" in keys and ("vllm" in keys["image"].value or "VLLM_NO_USAGE_STATS" in keys["env"])
    if not is_vllms or "platform" in keys or not (words := _words(line))[2:] or words[:2] != ["vllm", "serve"]:
        return
    flags, source, cards = Flags(words[3:]), keys["run"].source, amounts.count_of_cards(keys)
    port = keys["port"].value if "port" in keys else VLLM_PORT
    is_parallel = cards < 2 or any(word.startswith(("--tensor-parallel-size", "-tp")) for word in flags.words)
    if not _HUB_ID.fullmatch(words[2]) or not is_parallel or (flags.one("--port") or str(VLLM_PORT)) != str(port):
        return
    flags.take("--host", ["0.0.0.0"])
    revision = flags.one("--revision")
    model = f"hf:{words[2]}{f'@{revision}' if revision else ''}"
    names = flags.take("--served-model-name") or [words[2]]
    usual = {"image": vllm.IMAGE if cards else None, "port": VLLM_PORT, "health": "/health"}
    entry.keys = {
        key: each for key, each in keys.items() if key != "run" and not (key in usual and each.value == usual[key])
    }
    entry.keys["env"].pop("VLLM_NO_USAGE_STATS", None)
    entry.keys.setdefault("gpu", Value(0, source))
    entry.keys |= engine_keys(model, names, flags, entry, source)


def engine_keys(model: str, names: Sequence[str], flags: Flags, entry: Entry, source: Field) -> Data:
    if not any("-parallel-size" in word and "tensor" not in word for word in flags.words):
        flags.take("--tensor-parallel-size", [str(amounts.count_of_cards(entry.keys))])
    flags.take("--gpu-memory-utilization", [_MOST_OF_A_CARD])
    found = {
        "model": model,
        "engine": "vllm",
        "aliases": [name for name in names if name != entry.name],
        **loading_keys(flags),
        "args": shell.arguments(flags.words),
    }
    return {key: Value(each, source) for key, each in found.items() if each}


def loading_keys(flags: Flags) -> dict[str, object]:
    return {
        "dtype": flags.one("--dtype", list(Dtype)),
        "trust_remote_code": flags.take("--trust-remote-code", [""]) is not None,
    }


def _words(line: str) -> list[str]:
    """Empty if a shell would do more than split it."""
    try:
        words = shlex.split(line)
    except ValueError:
        return []
    return words if shlex.join(words) == line else []
