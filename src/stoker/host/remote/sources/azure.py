"""Azure Blob Storage, with or without Data Lake's folders."""

import os
import re
from typing import Any
from urllib.parse import unquote

from adlfs import AzureBlobFileSystem

from stoker.host.remote.addresses import AZURE_URL
from stoker.host.remote.errors import causes, kinds_of, unreachable
from stoker.host.remote.messages import File, Origin
from stoker.host.remote.sources.bucket import Bucket
from stoker.spec.errors import SpecError

_WITH_ACCOUNT = re.compile(r"\w+://([^/@]+)@(\w+)\.(?:dfs|blob)\.core\.windows\.net(/.*)?")
_SIGN_INS = [f"AZURE_STORAGE_{name}" for name in ("CONNECTION_STRING", "ACCOUNT_KEY", "SAS_TOKEN", "CLIENT_ID", "ANON")]
_GIVE_A_KEY = (
    "Store AZURE_STORAGE_CONNECTION_STRING, AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN with "
    "`stoker secret set`, and list it in the endpoint's `secrets`."
)


class Azure(Bucket):
    def __init__(self, address: str) -> None:
        account, path = os.environ.get("AZURE_STORAGE_ACCOUNT_NAME"), address.partition("://")[2]
        if match := AZURE_URL.fullmatch(address):
            account, path = match[1], unquote(match[2])
        elif match := _WITH_ACCOUNT.fullmatch(address):
            account, path = match[2], match[1] + (match[3] or "")
        if not account and not os.environ.get("AZURE_STORAGE_CONNECTION_STRING"):
            raise SpecError(
                f"{address} does not name its storage account. Set AZURE_STORAGE_ACCOUNT_NAME in `env`, or write "
                "abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH."
            )
        super().__init__(address, path, _connect(account))

    def find(self) -> list[str]:
        self._sign_in_or_not()
        return super().find()

    def resume(self, origin: Origin) -> None:
        self._sign_in_or_not()
        super().resume(origin)

    def _sign_in_or_not(self) -> None:
        """With no key, the machine's own identity is used. If it has none, the container may yet be public."""
        if any(map(os.environ.get, _SIGN_INS)):
            return
        try:
            self._filesystem.info(self._path)
        except Exception as error:  # any other comes again in the next request
            if "ClientAuthenticationError" in kinds_of(error):
                self._filesystem = _connect(self._filesystem.account_name, anon=True)

    def _look_at(self, path: str, name: str) -> File:
        info = self._filesystem.info(path, refresh=True)
        if info["type"] != "file":
            raise FileNotFoundError(path)
        md5 = info["content_settings"]["content_md5"]
        checksums = {"md5": bytes(md5).hex()} if md5 and len(md5) == 16 else {}
        return File(name, info["size"], info["etag"].strip('"'), info.get("version_id") or "", checksums)

    def _read(self, path: str, version: str | None, start: int, end: int) -> bytes:
        return bytes(self._filesystem.cat_file(f"{path}?versionid={version}" if version else path, start, end))

    def explain(self, error: Exception) -> SpecError | None:
        status = next((code for cause in causes(error) if (code := getattr(cause, "status_code", None))), 0)
        if status in (401, 403, 409) or "ClientAuthenticationError" in kinds_of(error):
            return SpecError(f"Azure refused access to {self.shown_as}. {_GIVE_A_KEY}")
        return unreachable(self.shown_as) if status >= 500 else None


def _connect(account: str | None, anon: bool | None = None) -> Any:
    try:
        return AzureBlobFileSystem(account, anon=anon, version_aware=True, use_listings_cache=False)
    except ValueError as error:
        raise SpecError(f"The AZURE_STORAGE_ variables can't be used. {_GIVE_A_KEY}") from error
