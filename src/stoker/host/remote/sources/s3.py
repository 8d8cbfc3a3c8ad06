"""Amazon S3, and stores that speak its protocol."""

import re
from contextlib import suppress
from typing import Any

import s3fs

from stoker.host.remote.errors import causes, kinds_of, unreachable
from stoker.host.remote.messages import File
from stoker.host.remote.sources.bucket import Bucket
from stoker.host.remote.sources.interface import from_base64
from stoker.spec.errors import SpecError

_KEYS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"


class S3(Bucket):
    def __init__(self, address: str) -> None:
        filesystem = s3fs.S3FileSystem(use_listings_cache=False)
        self._is_anonymous = False
        with suppress(Exception):  # a mistake in the settings shows in the first request, where it is explained
            self._is_anonymous = filesystem.s3._request_signer._credentials is None
        if self._is_anonymous:
            filesystem = s3fs.S3FileSystem(anon=True, use_listings_cache=False)
        filesystem.retries = 2  # each is several of botocore's own
        super().__init__(address, address.partition("://")[2], filesystem)

    def _look_at(self, path: str, name: str) -> File:
        head = self._head(path, ChecksumMode="ENABLED")
        size, tag, version = head["ContentLength"], head["ETag"].strip('"'), head.get("VersionId") or "null"
        md5, _, parts = tag.partition("-")
        checksums, part_size = {}, 0
        if not parts or head.get("ChecksumType") == "FULL_OBJECT":
            checksums = from_base64({"sha256": head.get("ChecksumSHA256"), "crc32": head.get("ChecksumCRC32")})
        if re.fullmatch(r"[0-9a-f]{32}(-\d+)?", tag) and _has_plain_etags(path, head):
            if not parts:
                checksums["md5"] = md5
            elif part_size := self._part_size(path, size, int(parts)):
                checksums["md5-of-parts"] = md5
        return File(name, size, tag, "" if version == "null" else version, checksums, part_size)

    def _part_size(self, path: str, size: int, parts: int) -> int:
        """0 if the store does not tell, or if the parts differ."""
        try:
            first, last = (int(self._head(path, PartNumber=number)["ContentLength"]) for number in (1, parts))
        except OSError as error:
            if "ClientError" not in kinds_of(error):
                raise
            return 0
        return first if last <= first and first * (parts - 1) + last == size else 0

    def _head(self, path: str, **options: Any) -> Any:
        bucket, _, key = path.partition("/")
        return self._filesystem.call_s3("head_object", Bucket=bucket, Key=key, **options)

    def _read(self, path: str, version: str | None, start: int, end: int) -> bytes:
        return bytes(self._filesystem.cat_file(path, version_id=version, start=start, end=end))

    def explain(self, error: Exception) -> SpecError | None:
        responses = [getattr(cause, "response", None) for cause in causes(error)]
        status = next((r["ResponseMetadata"]["HTTPStatusCode"] for r in responses if isinstance(r, dict)), 0)
        if status >= 500:
            return unreachable(self.shown_as)
        if "PartialCredentialsError" in kinds_of(error):
            return SpecError(f"{self.shown_as} needs both {_KEYS}. Put them in the endpoint's `secrets`.")
        if status in (400, 401, 403) and self._is_anonymous:
            return SpecError(
                f"{self.shown_as} is not public. Store {_KEYS} with `stoker secret set`, and list them in the "
                "endpoint's `secrets`. For a store other than Amazon's, set AWS_ENDPOINT_URL in `env`."
            )
        if status in (400, 401, 403):
            return SpecError(
                f"S3 refused access to {self.shown_as}. Check the address, and {_KEYS} in the endpoint's `secrets`: "
                "they need s3:GetObject, and s3:ListBucket for a folder."
            )
        return None


def _has_plain_etags(path: str, head: dict[str, Any]) -> bool:
    """With KMS, and in a directory bucket, an ETag looks like an MD5 but is none."""
    return "kms" not in head.get("ServerSideEncryption", "") and not path.partition("/")[0].endswith("--x-s3")
