"""Pins a Hugging Face repository to a commit, and fetches it into the Hub's own cache, where its files never change."""

import glob
import io
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub
import msgspec
from huggingface_hub import errors
from tqdm import tqdm

from stoker.core.models.huggingface import METADATA_FILES, read_task
from stoker.host import hf_folder
from stoker.host.remote import checksums, contents, disk, hub_cache
from stoker.host.remote.errors import Unreachable, causes, unreachable
from stoker.host.remote.messages import File, Order, Origin, Progress
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin

_STARTED = time.time()
_ABANDONED_AFTER = 3600  # a younger part may belong to another program's download
_SET_TOKEN = "run `stoker secret set HF_TOKEN` with a token that may read it (or set HF_TOKEN where Stoker runs)"


def carry_out(order: Order, progress: Progress) -> Pin:
    repository, _, revision = order.address.removeprefix("hf:").partition("@")
    try:
        return _fetch(repository, order.pin, progress) if order.pin else _pin(repository, revision or None, order)
    except SpecError:
        raise
    except Exception as error:
        if refusal := _refusal(error, repository, revision):
            raise refusal from None
        if isinstance(error, errors.LocalEntryNotFoundError) and not 400 <= _status(error) < 429:
            raise unreachable(f"hf:{repository} is not in the cache, and Hugging Face") from error.__cause__ or error
        if isinstance(error, errors.OfflineModeIsEnabled) or _status(error) >= 429:
            raise Unreachable(f"hf:{repository} could not be downloaded. Try again later.") from error
        raise


def _pin(repository: str, revision: str | None, order: Order) -> Pin:
    shown_as = f"hf:{repository}"
    folder = _snapshot(repository, revision, METADATA_FILES)  # from the cache, if the Hub does not answer
    sizes = _sizes(repository, folder)
    names = sorted(sizes)
    if order.is_model:
        metadata = hf_folder.read_metadata(folder, shown_as)
        if order.needs_task:
            read_task(metadata)  # refuses a model that can't be served before its weights are fetched
        names = contents.for_transformers(names, order.trust_remote_code, shown_as)
    contents.check_names(names, shown_as)
    origin = Origin(shown_as, [File(name, sizes[name]) for name in names])
    pin = Pin("hub", folder.name, sum(map(sizes.__getitem__, names)), "", folder.name[:7], msgspec.to_builtins(origin))
    if missing := hub_cache.missing(pin, folder):
        # Anyone may list a gated repository, and the files read so far may have come from the cache.
        largest = max(missing, key=lambda file: file.size or 0)
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repository, largest.name, revision=pin.key))
    return pin


def _sizes(repository: str, folder: Path) -> dict[str, int]:
    try:
        tree = huggingface_hub.get_cached_repo_tree(repository, revision=folder.name, cache_dir=folder.parents[2])
    except errors.CachedRepoTreeNotFoundError:  # an older client filled the cache, and the Hub does not answer
        return disk.sizes_under(folder)
    return {file.path: file.size for file in tree}


def _fetch(repository: str, pin: Pin, progress: Progress) -> Pin:
    folder, shown_as = hub_cache.snapshot(pin, os.environ), f"hf:{repository}"
    missing = hub_cache.missing(pin, folder)
    total = sum(file.size or 0 for file in missing)
    _remove_abandoned_parts(folder)
    disk.require_room(folder, total, shown_as)
    tree = huggingface_hub.list_repo_tree(repository, recursive=True, revision=pin.key)
    sha256s = {entry.path: {"sha256": entry.lfs.sha256} for entry in tree if getattr(entry, "lfs", None)}
    bars = _bars(lambda done: progress(f"Downloading {repository}", min(done, total), total))
    _snapshot(repository, pin.key, [glob.escape(file.name) for file in missing], tqdm_class=bars)
    progress(f"Downloading {repository}", total, total)
    _remove_abandoned_parts(folder)
    files = [File(file.name, file.size, checksums=sha256s.get(file.name, {})) for file in missing]
    _verify(folder, files, shown_as, lambda done: progress(f"Verifying {repository}", done, total))
    return pin


def _verify(folder: Path, files: list[File], shown_as: str, report: Callable[[int], None]) -> None:
    done, damage = 0, None

    def on_read(count: int) -> None:
        nonlocal done
        done += count
        report(done)

    for file in files:
        path = folder / file.name
        try:
            checksums.verify(path, file, shown_as, on_read)
        except SpecError as error:  # all damaged files must go, or the next fetch would take them for done
            damage = error
            path.resolve().unlink()
            path.unlink(missing_ok=True)
    if damage:
        raise damage
    report(sum(file.size or 0 for file in files))


def _bars(report: Callable[[int], None]) -> type:
    """Takes the place of the Hub's progress bars. Of those that count bytes, the furthest along is reported."""
    byte_bars: list[Any] = []

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs.pop("name", None)
            super().__init__(*args, **kwargs | {"file": io.StringIO(), "disable": False})
            if self.unit == "B":
                byte_bars.append(self)

        def display(self, *_: Any, **__: Any) -> None:
            report(int(max((bar.n for bar in byte_bars), default=0)))

    return Bar


def _remove_abandoned_parts(snapshot: Path) -> None:
    """The Hub's client neither resumes nor removes what a killed download had written."""
    for part in (snapshot.parents[1] / "blobs").glob("*.incomplete"):
        with suppress(OSError):
            written = part.stat().st_mtime
            is_superseded = written < _STARTED and part.with_name(part.name.partition(".")[0]).exists()
            if is_superseded or written < _STARTED - _ABANDONED_AFTER:
                part.unlink()


def _snapshot(repository: str, revision: str | None, patterns: list[str], **options: Any) -> Path:
    options |= {"revision": revision, "allow_patterns": patterns, "cache_dir": hub_cache.root(os.environ)}
    return Path(huggingface_hub.snapshot_download(repository, **options))


def _refusal(error: Exception, repository: str, revision: str) -> SpecError | None:
    has_token = huggingface_hub.get_token() is not None
    if isinstance(error, errors.GatedRepoError):
        whose = "with the account that HF_TOKEN belongs to, or" if has_token else "then"
        return SpecError(
            f"{repository} is gated. Accept its terms at https://huggingface.co/{repository} {whose} {_SET_TOKEN}."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return SpecError(f"{repository} has no revision {revision!r}. Give a branch, a tag or a whole commit id.")
    if isinstance(error, errors.RepositoryNotFoundError):
        return SpecError(
            f"Hugging Face has no model {repository}. Check the spelling; for a private one, {_SET_TOKEN}."
        )
    if _status(error) == 404:  # a mirror may not say which is missing
        return SpecError(f"Hugging Face has no {repository}@{revision or 'main'}. Check the name and the revision.")
    if _status(error) in (401, 403):
        return SpecError(f"Hugging Face refused to send {repository}. Check its name, and {_SET_TOKEN}.")
    return None


def _status(error: Exception) -> int:
    return next((int(c.response.status_code) for c in causes(error) if isinstance(c, errors.HfHubHTTPError)), 0)
