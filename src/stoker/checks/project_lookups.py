"""The configs of a project's images, and the weights of its models. The network is asked only if that was allowed."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any

from stoker.checks.project_file import CheckedProject
from stoker.core.compat.weights import Weights
from stoker.core.findings import Finding, Place, Rule, note
from stoker.probes.payload import images_of, is_hugging_face_folder, loaded_weights, setting_of
from stoker.spec.errors import SpecError
from stoker.spec.model import HubModel


class ProjectLookups:
    """The probes are imported on use, since they bring in the code for HTTP."""

    def __init__(self, file: CheckedProject, is_online: bool) -> None:
        self.failures: list[Finding] = []
        self._file, self._is_online = file, is_online
        self._answers: dict[Hashable, Any] = {}

    def variables(self, name: str) -> dict[str, dict[str, str]]:
        if not self._is_online:
            return {}
        from stoker.probes.registry import image_env

        spec = self._file.specs[name]
        return {
            member: self._once(image, self._file.place(name, *setting_of(spec, member)), partial(image_env, image))
            or {}
            for member, image in images_of(spec).items()
        }

    def weights(self, name: str) -> Weights | None:
        spec, folder, found = self._file.specs[name], self._file.model_folder(name), None
        if folder and is_hugging_face_folder(spec, folder):
            from stoker.probes.weight_folder import weights_in

            with suppress(SpecError):
                found = loaded_weights(spec, partial(weights_in, folder, folder.name))
        elif isinstance(spec.model, HubModel) and self._is_online:
            from stoker.probes.hub import weights_of

            address = "@".join(filter(None, [f"hf:{spec.model.repository}", spec.model.revision]))
            ask = partial(loaded_weights, spec, partial(weights_of, address))
            found = self._once((address, spec.dtype, spec.engine, spec.args), self._file.place(name, "model"), ask)
        return found

    def _once(self, key: Hashable, place: Place, ask: Callable[[], object]) -> Any:
        if key not in self._answers:
            self._answers[key] = None
            try:
                self._answers[key] = ask()
            except SpecError as problem:
                self.failures.append(note(Rule.NOT_EXAMINED, place, str(problem), "Nothing is held against it."))
        return self._answers[key]
