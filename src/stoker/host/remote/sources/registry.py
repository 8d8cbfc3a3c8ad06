"""A version of a model in an MLflow registry."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from stoker.extras import how_to_install
from stoker.host.remote.errors import changed, kinds_of, some_of
from stoker.host.remote.messages import File, Origin
from stoker.host.remote.sources.interface import Source
from stoker.spec.errors import SpecError

_NOT_THERE = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE", "NOT_FOUND")


class Registry(Source):
    def __init__(self, address: str) -> None:
        super().__init__(address)
        server = os.environ.get("MLFLOW_TRACKING_URI") or os.environ.get("MLFLOW_REGISTRY_URI")
        if not server:  # MLflow would make an empty registry in the working folder
            raise SpecError(f"{address} needs a registry. Set MLFLOW_TRACKING_URI in the endpoint's `env`.")
        os.environ["MLFLOW_TRACKING_URI"] = server
        self._sizes: dict[str, int | None] = {}
        self._created = ""

    @cached_property
    def _client(self) -> Any:
        return MlflowClient()

    def find(self) -> list[str]:
        self._open(self.address)
        self._sizes = dict(self._list(""))
        if not self._sizes:
            raise SpecError(f"{self.shown_as} is registered, but its files are gone or can't be read from here.")
        return sorted(self._sizes)

    def resume(self, origin: Origin) -> None:
        self._open(origin.address)

    def describe(self, name: str) -> File:
        """MLflow keeps no checksums. MLmodel holds an id that each saving makes anew, so it stands for the rest."""
        checksums = {}
        if name == "MLmodel":
            with tempfile.TemporaryDirectory() as folder:
                content = Path(self._artifacts.download_artifacts(name, folder)).read_bytes()
            checksums["sha256"] = hashlib.sha256(content).hexdigest()
        return File(name, self._sizes[name], self._created, checksums=checksums)

    def save(self, file: File, folder: Path) -> None:
        if file.tag != self._created:
            raise changed(self.address)
        self._artifacts.download_artifacts(file.name, str(folder))

    def _open(self, address: str) -> None:
        match = re.fullmatch(r"mlflow:(.+)(?:/(\d+)|@([\w-]+))", address)
        if not match:
            raise SpecError(f"{address} names no version. Write mlflow:NAME/VERSION or mlflow:NAME@ALIAS.")
        name, number, alias = match.groups()
        client = self._client
        try:
            version = (
                client.get_model_version_by_alias(name, alias) if alias else client.get_model_version(name, number)
            )
        except MlflowException as error:
            if error.error_code not in _NOT_THERE:
                raise
            raise self._not_found(name, f"alias {alias!r}" if alias else f"version {number}") from None
        self.address, self.version = f"mlflow:{name}/{version.version}", f"version {version.version}"
        self._created = str(version.creation_timestamp)
        self._artifacts = get_artifact_repository(f"models:/{name}/{version.version}")

    def _list(self, folder: str) -> Iterator[tuple[str, int | None]]:
        for entry in self._artifacts.list_artifacts(folder):
            if not entry.is_dir:
                yield entry.path, entry.file_size
            elif entry.path not in (".", folder):
                yield from self._list(entry.path)

    def _not_found(self, name: str, what: str) -> SpecError:
        with suppress(MlflowException):
            aliases = self._client.get_registered_model(name).aliases
            quoted = f'"{name}"' if "'" in name else f"'{name}'"
            numbers = sorted(int(found.version) for found in self._client.search_model_versions(f"name = {quoted}"))
            return SpecError(
                f"{name} has no {what}. Its versions: {some_of(map(str, reversed(numbers)))}. "
                f"Its aliases: {some_of(sorted(aliases))}."
            )
        names = sorted(model.name for model in self._client.search_registered_models())
        return SpecError(f"The MLflow registry has no model {name!r}. It has: {some_of(names)}.")

    def explain(self, error: Exception) -> SpecError | None:
        if isinstance(error, ModuleNotFoundError):
            return SpecError(
                f"To fetch {self.shown_as}, MLflow needs {error.name}. {how_to_install('mlflow', 'gcs', 'azure')}"
            )
        if "NoCredentialsError" in kinds_of(error):
            return SpecError(
                f"The files of {self.shown_as} are in S3. Store AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY with "
                "`stoker secret set`, and list them in the endpoint's `secrets`."
            )
        if isinstance(error, MlflowException) and error.get_http_status_code() in (401, 403):
            return SpecError(
                f"The MLflow registry refused access to {self.shown_as}. Store MLFLOW_TRACKING_TOKEN, or "
                "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, with `stoker secret set`, and list them in "
                "the endpoint's `secrets`."
            )
        return None
