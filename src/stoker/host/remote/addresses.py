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
    if kind := _KINDS.get(address.partition(":")[0].lower()):
        return kind
    raise SpecError(f"{shown(address)} is not an address that Stoker can fetch.")


def shown(address: str) -> str:
    """Without the password and the signed query that a web address may have."""
    if not address.lower().startswith("http"):
        return address
    return re.split(r"[?#]", re.sub(r"(?<=://)[^/?#]*@", "", address, count=1))[0]
