"""The places that files can be downloaded from. Each one's SDK is imported only when it is used."""

from stoker.host.remote.addresses import Kind
from stoker.host.remote.sources.interface import Source


def open_source(kind: Kind, address: str) -> Source:
    if kind == "s3":
        from stoker.host.remote.sources.s3 import S3

        return S3(address)
    if kind == "gcs":
        from stoker.host.remote.sources.gcs import Gcs

        return Gcs(address)
    if kind == "azure":
        from stoker.host.remote.sources.azure import Azure

        return Azure(address)
    if kind == "mlflow":
        from stoker.host.remote.sources.registry import Registry

        return Registry(address)
    from stoker.host.remote.sources.web import Web

    return Web(address)
