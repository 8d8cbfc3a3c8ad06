"""Which kind of source an address names, and what may be shown of it."""

import re
from collections.abc import Mapping
from typing import Literal

from stoker.spec.errors import SpecError

Kind = Literal["hf", "s3", "gcs", "azure", "mlflow", "web"]

_KINDS: dict[str, Kind] = {
    "hf": "hf",
    "s3": "s3",
    "gs": "gcs",
    "mlflow": "mlflow",
    "az": "azure",
    "abfs": "azure",
    "abfss": "azure",
    "http": "web",
    "https": "web",
}
AZURE_URL = re.compile(r"https://(\w+)\.blob\.core\.windows\.net/([^?#]+)")


def kind_of(address: str, environment: Mapping[str, str]) -> Kind:
    has_azure_settings = any(name.startswith("AZURE_STORAGE_") for name in environment)
    if AZURE_URL.fullmatch(address) and (address.endswith("/") or has_azure_settings):
        return "azure"  # plain HTTPS can neither list a folder nor sign in
    kind = _KINDS.get(address.partition(":")[0].lower())
    if kind is None:
        raise SpecError(f"{shown(address)} is not an address that Stoker can fetch.")
    if kind != "web" and shown(address) != address:
        raise SpecError(f"Write {shown(address)} with no key and no query. Keys go in the endpoint's `secrets`.")
    return kind


def shown(address: str) -> str:
    """Without a password or a signed query. Azure's CONTAINER@ACCOUNT is neither."""
    if address.lower().startswith("http"):
        return re.split(r"[?#]", re.sub(r"(?<=://)[^/?#]*@", "", address, count=1))[0]
    return re.sub(r"(?<=://)[^/:]*:.*@", "", address, count=1).partition("?")[0]
