"""Google Cloud Storage."""

import os

from gcsfs.core import GCSFileSystem

from stoker.host.remote.errors import kinds_of, unreachable
from stoker.host.remote.messages import File
from stoker.host.remote.sources.bucket import Bucket
from stoker.host.remote.sources.interface import from_base64
from stoker.spec.errors import SpecError

_KEY = "GOOGLE_APPLICATION_CREDENTIALS"
_GIVE_A_KEY = f"Run `stoker secret set {_KEY} < key.json`, and list {_KEY} in the endpoint's `secrets`."


class Gcs(Bucket):
    def __init__(self, address: str) -> None:
        try:
            # Left to choose, gcsfs would pass over a broken key and go on as nobody.
            token = "google_default" if os.environ.get(_KEY) else None
            filesystem = GCSFileSystem(token=token, access="read_only", use_listings_cache=False)
        except Exception as error:
            raise SpecError(f"{_KEY} is neither a key in JSON nor the path of one. {_GIVE_A_KEY}") from error
        super().__init__(address, address.partition("://")[2], filesystem)

    def _look_at(self, path: str, name: str) -> File:
        info = self._filesystem.info(path)
        if info["type"] != "file":
            raise FileNotFoundError(path)
        checksums = from_base64({"md5": info.get("md5Hash"), "crc32c": info.get("crc32c")})
        return File(name, info["size"], str(info["generation"]), str(info["generation"]), checksums)

    def _read(self, path: str, version: str | None, start: int, end: int) -> bytes:
        return bytes(self._filesystem.cat_file(path, start=start, end=end, generation=version))

    def explain(self, error: Exception) -> SpecError | None:
        status = getattr(error, "code", None)
        if status == 401 or str(error).startswith("Forbidden") or "RefreshError" in kinds_of(error):
            return SpecError(
                f"Google refused access to {self.shown_as}. It takes an account with the role Storage Object Viewer. "
                f"{_GIVE_A_KEY}"
            )
        return unreachable(self.shown_as) if isinstance(status, int) and status >= 429 else None
