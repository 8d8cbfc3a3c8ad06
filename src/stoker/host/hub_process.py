"""The downloading process. It takes a `Download` as its argument and writes `Update`s, one to a line."""

import io
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import huggingface_hub
import msgspec
from huggingface_hub import errors
from tqdm import tqdm

from stoker.core.huggingface import METADATA_FILES, read_task, unused_files
from stoker.host import hf_folder
from stoker.host.hub import Download, Update
from stoker.spec.errors import SpecError
from stoker.worker import lifeline

_STARTED = time.time()
_ABANDONED_AFTER = 3600  # a younger part may belong to another program's download


class _Progress(tqdm):  # type: ignore[misc]
    """Takes the place of the Hub's bars. Of those that count bytes, the furthest along is reported."""

    byte_bars: ClassVar[list["_Progress"]] = []
    last_report = 0.0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.pop("name", None)
        super().__init__(*args, **kwargs | {"file": io.StringIO(), "disable": False})
        if self.unit == "B":
            self.byte_bars.append(self)

    def display(self, *_: Any, **__: Any) -> None:
        if self.byte_bars and time.monotonic() - _Progress.last_report > 0.1:
            self.report()

    @classmethod
    def report(cls) -> None:
        _Progress.last_report = time.monotonic()
        if bar := max(cls.byte_bars, key=lambda bar: bar.n, default=None):
            _write(Update(int(bar.n), int(max(bar.total or 0, bar.n))))


def _write(update: Update) -> None:
    os.write(1, msgspec.json.encode(update) + b"\n")


def _fetch(request: Download) -> Path:
    shown_as = f"hf:{request.repository}"
    folder = _snapshot(request.repository, request.revision, allow_patterns=METADATA_FILES)
    metadata = hf_folder.read_metadata(folder, shown_as)
    if request.needs_task:
        read_task(metadata)  # refuses a model that can't be served before its weights are fetched
    _Progress.byte_bars.clear()
    _remove_abandoned_parts(folder)
    for safetensors in (True, False):
        unused = unused_files(safetensors, request.trust_remote_code)
        _snapshot(request.repository, folder.name, ignore_patterns=unused, tqdm_class=_Progress)
        _Progress.report()
        if hf_folder.has_safetensors(folder):
            break
    _remove_abandoned_parts(folder)
    hf_folder.require_weights(folder, shown_as)
    return folder


def _remove_abandoned_parts(snapshot: Path) -> None:
    """The Hub's client neither resumes nor removes what a killed download had written."""
    for part in (snapshot.parents[1] / "blobs").glob("*.incomplete"):
        with suppress(OSError):
            written = part.stat().st_mtime
            is_superseded = written < _STARTED and part.with_name(part.name.partition(".")[0]).exists()
            if is_superseded or written < _STARTED - _ABANDONED_AFTER:
                part.unlink()


def _snapshot(repository: str, revision: str | None, **options: Any) -> Path:
    return Path(huggingface_hub.snapshot_download(repository, revision=revision, **options))


def _explain(error: Exception, request: Download) -> str:
    name = request.repository
    if isinstance(error, SpecError):
        return str(error)
    if isinstance(error, errors.GatedRepoError):
        return f"{name} is gated. Accept its terms on its Hugging Face page, then set HF_TOKEN or run `hf auth login`."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{name} has no revision {request.revision!r}. Give a branch, a tag or a whole commit id."
    if isinstance(error, errors.RepositoryNotFoundError):
        return f"Hugging Face has no model {name}. Check the spelling; for a private one, set HF_TOKEN."
    cause = " ".join(str(error.__cause__ or error).split())[:400]
    return f"{name} could not be downloaded: {cause} (Check the name, the network and the free disk space.)"


def main() -> None:
    lifeline.hold(0)
    request = msgspec.json.decode(sys.argv[1], type=Download)
    try:
        _write(Update(folder=str(_fetch(request))))
    except Exception as error:
        _write(Update(error=_explain(error, request)))
    os._exit(0)


if __name__ == "__main__":
    main()
