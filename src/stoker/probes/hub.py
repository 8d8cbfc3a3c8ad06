"""A Hugging Face model's weights, from its metadata. None of them is downloaded, and the Hub's client is not needed."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from stoker.core.compat.weight_files import parse_dtype, weights_from
from stoker.core.compat.weights import Weights
from stoker.host.remote import hub_cache
from stoker.probes import web
from stoker.probes.web import Answer, Unread
from stoker.probes.weight_folder import weights_in
from stoker.spec.errors import SpecError, shown
from stoker.spec.model import HubModel, PathModel, parse_files

_MOST_PAGES = 10  # of 1,000 files
_TOKEN = "set HF_TOKEN to a token that may read it"


def weights_of(model: str, dtype: str | None = None, *, is_offline: bool = False) -> Weights:
    """`model` is hf:OWNER/NAME[@REVISION], or a folder. Raises Unread if neither the Hub nor its cache gives it."""
    reference, dtype = parse_files(model), None if dtype in (None, "auto") else parse_dtype(str(dtype))
    if isinstance(reference, PathModel) and os.path.exists(path := os.path.expanduser(reference.path)):
        return weights_in(Path(path), reference.path, dtype)
    if not isinstance(reference, HubModel):
        hint = f" Did you mean `hf:{model}`?" if re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", model) else ""
        raise SpecError(f"{shown(model)} is neither hf:OWNER/NAME nor a folder on this machine.{hint}")
    try:
        if is_offline or os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
            raise Unread(f"{reference.repository} is not in the local cache, and Hugging Face is not asked offline.")
        return _Hub(reference).weights(dtype)
    except Unread:
        with suppress(SpecError, OSError):
            return weights_in(_cached(reference), reference.repository, dtype)
        raise


def _cached(model: HubModel) -> Path:
    folder = hub_cache.folder_of(model.repository, os.environ)
    revision = model.revision or "main"
    pointer = folder / "refs" / revision
    return folder / "snapshots" / (pointer.read_text(errors="replace").strip() if pointer.is_file() else revision)


def _token() -> str:
    file = Path(os.environ.get("HF_TOKEN_PATH") or f"{hub_cache.home(os.environ)}/token")
    with suppress(OSError, ValueError):
        return (os.environ.get("HF_TOKEN") or file.expanduser().read_text()).strip()
    return ""


class _Hub:
    def __init__(self, model: HubModel) -> None:
        self._name, self._revision = model.repository, quote(model.revision or "main", safe="")
        self._base = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}"} if (token := _token()) else {}

    def weights(self, dtype: str | None) -> Weights:
        try:
            about = self._json(self._get(f"{self._base}/api/models/{self._name}/revision/{self._revision}?blobs=true"))
            files = about.get("siblings") or []
            has_sizes = files and all("size" in each for each in files)
            sizes = {str(each["rfilename"]): int(each["size"]) for each in files} if has_sizes else self._tree()
            counts = {
                name: int(count) for name, count in (about.get("safetensors") or {}).get("parameters", {}).items()
            }
            config = {**(about.get("config") or {}), **self._config(sizes)}
        except Unread:
            raise
        except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
            raise Unread(f"Hugging Face's answer on {self._name} can't be understood. Check HF_ENDPOINT.") from None
        try:
            return weights_from(self._name, sizes, config, counts, dtype)
        except SpecError as error:
            raise Unread(str(error)) from None

    def _tree(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        address = f"{self._base}/api/models/{self._name}/tree/{self._revision}?recursive=true"
        for _ in range(_MOST_PAGES):
            answer = self._get(address)
            sizes |= {str(each["path"]): int(each["size"]) for each in self._json(answer) if each["type"] == "file"}
            # Only the query is taken: a mirror's link may name another host, which must not be sent the token.
            if not (following := re.search(r'<[^>?]*(\?[^>]*)>;\s*rel="next"', answer.headers.get("Link", ""))):
                return sizes
            address = address.partition("?")[0] + following[1]
        raise Unread(f"{self._name} has more files than the {_MOST_PAGES} pages that Stoker reads.")

    def _config(self, sizes: dict[str, int]) -> dict[str, Any]:
        """A gated model lists its files to anyone, but shows none of them."""
        with suppress(Unread):
            if "config.json" in sizes:
                config = self._json(self._get(f"{self._base}/{self._name}/resolve/{self._revision}/config.json"))
                return config if isinstance(config, dict) else {}
        return {}

    def _get(self, address: str) -> Answer:
        endpoint = urlsplit(self._base)
        return web.fetch(address, self._headers, [endpoint.netloc] if endpoint.scheme == "http" else [])

    def _json(self, answer: Answer) -> Any:
        code = answer.headers.get("X-Error-Code")
        if answer.status == 200:
            return answer.json()
        if code == "GatedRepo":
            raise Unread(f"{self._name} is gated. Accept its terms on Hugging Face, and {_TOKEN}.")
        if code == "RevisionNotFound":
            raise Unread(f"{self._name} has no such revision. Give a branch, a tag or a whole commit id.")
        if answer.status in (401, 404):  # to a stranger, a private model and a missing one look the same
            raise Unread(f"Hugging Face has no model {self._name}. Check the spelling; for a private one, {_TOKEN}.")
        if answer.status == 403:
            raise Unread(f"Hugging Face refused to show {self._name}. Check its name, and {_TOKEN}.")
        raise Unread(f"Hugging Face answered with status {answer.status} for {self._name}. Try again later.")
