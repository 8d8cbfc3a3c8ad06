"""Downloads the copy of a model's files that Vertex AI names. Google's client would more than double the server."""

import base64
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import ProxyHandler, Request, build_opener, urlopen

from stoker.host.remote.contents import check_names
from stoker.spec.errors import SpecError
from stoker.spec.units import format_size

_PAUSES = (0.5, 2, 8)
_SILENCE_SECONDS = 60
_CHUNK_BYTES = 1 << 20

_T = TypeVar("_T")


def download(address: str, folder: Path, say: Callable[[str], None]) -> None:
    bucket, _, prefix = address.removeprefix("gs://").partition("/")
    prefix = f"{prefix.strip('/')}/".lstrip("/")
    origin = os.environ.get("STORAGE_EMULATOR_HOST") or "https://storage.googleapis.com"
    objects = f"{origin.rstrip('/')}/storage/v1/b/{quote(bucket, safe='')}/o"
    listed = _patiently(address, lambda: list(_list(objects, prefix)))
    files = {item["name"].removeprefix(prefix): item for item in listed if not item["name"].endswith("/")}
    if not files:
        raise SpecError(f"{address} holds no files. Check the model's artifactUri, or leave it out to use the image's.")
    check_names(files, address)
    say(f"downloading {format_size(sum(int(item['size']) for item in files.values()))} from {address}")
    for name, item in files.items():
        _patiently(address, partial(_save, objects, item, folder / name))


def _list(objects: str, prefix: str) -> Iterator[dict[str, Any]]:
    query = {"prefix": prefix}
    while True:
        with _get(f"{objects}?{urlencode(query)}") as answer:
            page = json.load(answer)
        yield from page.get("items", [])
        if "nextPageToken" not in page:
            return
        query["pageToken"] = page["nextPageToken"]


def _save(objects: str, item: dict[str, Any], file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.md5(usedforsecurity=False)
    with _get(f"{objects}/{quote(item['name'], safe='')}?alt=media") as answer, file.open("wb") as written:
        while chunk := answer.read(_CHUNK_BYTES):
            digest.update(chunk)
            written.write(chunk)
    if item.get("contentEncoding") == "gzip":  # sent unpacked, so the figures are of other bytes
        return
    md5 = base64.b64encode(digest.digest()).decode()
    if file.stat().st_size != int(item["size"]) or item.get("md5Hash", md5) != md5:  # a composed object has none
        raise HTTPException(f"{item['name']} arrived damaged")


def _get(url: str) -> Any:
    return urlopen(Request(url, headers={"Authorization": f"Bearer {_token()}"}), timeout=_SILENCE_SECONDS)


def _token() -> str:
    """The service account's. It is asked for each time, since a long download outlasts one."""
    host = os.environ.get("GCE_METADATA_HOST") or "metadata.google.internal"
    url = f"http://{host}/computeMetadata/v1/instance/service-accounts/default/token"
    request = Request(url, headers={"Metadata-Flavor": "Google"})
    with build_opener(ProxyHandler({})).open(request, timeout=_SILENCE_SECONDS) as answer:
        return str(json.load(answer)["access_token"])


def _patiently(address: str, step: Callable[[], _T]) -> _T:
    pauses = list(_PAUSES)
    while True:
        try:
            return step()
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code in (401, 403, 404):
                raise SpecError(
                    f"Google answered {error.code} for {address}. Check the address, and that the deployed model's "
                    "service account has the role Storage Object Viewer."
                ) from None
            if not pauses:
                raise SpecError(
                    f"{address} could not be downloaded: {error}. That takes Google Cloud's metadata server, and "
                    "room in /tmp. Elsewhere, mount the files and name their folder in AIP_STORAGE_URI."
                ) from None
        time.sleep(pauses.pop(0))
