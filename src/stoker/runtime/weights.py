"""Which weights a container serves: those that its platform hands it, or else the image's own."""

import os
from pathlib import Path

from stoker.host.remote import contents
from stoker.pools.interface import Observer
from stoker.runtime import gcs
from stoker.runtime.contracts import MOUNTS, Start
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError, shown
from stoker.spec.model import CodeModel, PathModel


def find_weights(spec: EndpointSpec, start: Start, scratch: Path | None, observer: Observer) -> Path | None:
    is_code = isinstance(spec.model, CodeModel)
    reference = spec.files if is_code else spec.model
    own = start.folder / reference.path if isinstance(reference, PathModel) else None
    if (folder := _handed_over(start, scratch, observer)) is None:
        return own
    place = start.named_weights or folder
    observer.event(f"using the files in {place}")
    if not is_code:
        names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
        return folder / contents.choose(names, spec.trust_remote_code, str(place)).entry
    if own is None or own.is_dir():
        return folder
    if not (folder / own.name).is_file():
        raise SpecError(f"{place} has no {own.name}, which is the file that the model's load() is given. Put it there.")
    return folder / own.name


def _handed_over(start: Start, scratch: Path | None, observer: Observer) -> Path | None:
    if start.named_weights is None:
        return next(filter(_has_files, map(Path, MOUNTS)), None)
    if start.named_weights.startswith("gs://"):
        if scratch is None:
            raise SpecError(f"There is nowhere to download {start.named_weights} to. Mount a writable /tmp.")
        gcs.download(start.named_weights, scratch / "weights", observer.event)
        return scratch / "weights"
    folder = Path(start.named_weights.removeprefix("file://")).absolute()
    if not _has_files(folder):
        raise SpecError(
            f"The model's files are to come from {shown(start.named_weights)}, which is neither a gs:// address nor "
            "a folder with files. Correct AIP_STORAGE_URI or --model_dir, or leave them out to use the image's own."
        )
    return folder


def _has_files(folder: Path) -> bool:
    try:
        return any(name != "lost+found" for name in os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return False
    except PermissionError:  # going on with the image's own would serve the wrong model without a word
        raise SpecError(f"User {os.getuid()} may not read {folder}. Make it readable for all.") from None
