"""A folder that MLflow saved, through its flavour python_function."""

import importlib
import json
import os
from collections.abc import Collection, Generator, Mapping
from contextlib import suppress
from typing import Any

from ..calls import Description
from ..errors import CannotLoad, Refused, summarise
from . import torch_parts
from .interface import Model, Tally, by_position, refuse_unknown


class PyFunc(Model):
    def __init__(self, folder: str) -> None:
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        import mlflow.pyfunc

        try:
            self._loader = mlflow.models.Model.load(folder).flavors.get("python_function", {}).get("loader_module")
            _keep_on_the_cpu(self._loader)
            self._model = mlflow.pyfunc.load_model(folder, suppress_warnings=True)
        except ModuleNotFoundError as error:
            raise CannotLoad(
                f"The model needs {error.name}, which its requirements.txt leaves out. List all that it needs in "
                "`requirements`."
            ) from error
        except mlflow.MlflowException as error:
            raise CannotLoad(f"MLflow can't load the model: {summarise(error)}") from error
        self._folder = folder
        metadata = self._model.metadata
        self._schema = metadata.get_input_schema()
        self._parameters = [parameter.name for parameter in getattr(metadata.get_params_schema(), "params", [])]
        self._has_type_hints = getattr(metadata, "_is_signature_from_type_hint", bool)()
        self._wrapper = self._model._model_impl
        self._names = self._schema.input_names() if self._schema and self._schema.has_input_names() else []
        self.columns = self._names if self._names and not self._schema.is_tensor_spec() else ()

    def describe(self) -> Description:
        return Description("mlflow")

    def from_record(self, record: dict[str, Any]) -> Any:
        return by_position(record) if self._schema and not self._names and not self._has_type_hints else record

    def parameter_names(self) -> Collection[str] | None:
        return self._parameters

    def setting_names(self) -> Collection[str] | None:
        return [*self._parameters, *self._names]

    def write(self, prompt: Any, settings: dict[str, Any], tally: Tally) -> Generator[str, None, None]:
        """A model with MLflow's signature for chat or completions reads and answers in OpenAI's shapes."""
        field = "prompt" if isinstance(prompt, str) else "messages"
        if field not in self._names:
            yield from super().write(prompt, settings, tally)
            return
        fields = {name: settings.pop(name) for name in self._names if name in settings}
        [answer] = self.stream({**fields, field: prompt}, settings)
        try:
            choice: Any = {"text": answer} if isinstance(answer, str) else answer["choices"][0]
            text = str(choice["text"] if "text" in choice else choice["message"]["content"])
        except (LookupError, TypeError):
            raise Refused('This model does not write text: its answer has no "choices".') from None
        usage = (isinstance(answer, dict) and answer.get("usage")) or {}
        tally.read, tally.written = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 1)
        yield text

    def check(self, parameters: dict[str, Any]) -> None:
        refuse_unknown(parameters, self._parameters)  # MLflow would drop them without a word

    def predict(self, instances: list[Any], parameters: dict[str, Any]) -> Any:
        from mlflow.exceptions import MlflowException

        try:
            result = self._model.predict(self._input(instances), params=parameters or None)
        except MlflowException as error:
            if error.error_code not in ("BAD_REQUEST", "INVALID_PARAMETER_VALUE"):
                raise
            # Its message starts with all of the input.
            reason = str(error).rpartition("'. Error: ")[2] if "enforce schema" in str(error) else str(error)
            raise Refused(f"The model refused the input: {summarise(CannotLoad(reason))}") from None
        return _one_for_each(result, len(instances))

    def _input(self, instances: list[Any]) -> Any:
        """As MLflow's scoring server reads `dataframe_records`, `dataframe_split` and `instances`."""
        from mlflow.utils.proto_json_utils import dataframe_from_parsed_json, parse_tf_serving_input

        schema, objects = self._schema, [isinstance(instance, dict) for instance in instances]
        if self._has_type_hints:
            return instances
        if schema is None:
            if all(objects):
                return dataframe_from_parsed_json(instances, "records")
            if all(isinstance(instance, str) for instance in instances):
                return instances
        if schema is None or schema.is_tensor_spec():
            if any(objects) and not all(objects):
                raise Refused("Send either all instances as objects or none.")
            return parse_tf_serving_input({"instances": instances}, schema)
        if not schema.has_input_names() and len(schema.inputs) == 1:
            return parse_tf_serving_input({"inputs": instances}, schema)
        rows = [self._row(position, instance) for position, instance in enumerate(instances)]
        return dataframe_from_parsed_json(rows, "records", schema)

    def _row(self, position: int, instance: Any) -> dict[Any, Any]:
        names = self._schema.input_names()
        if isinstance(instance, dict) and self._schema.has_input_names():
            # A table would fill the gap with NaN, as long as one other row has the column.
            if missing := [str(name) for name in self._schema.required_input_names() if name not in instance]:
                raise Refused(f"Instance {position} lacks the columns: {', '.join(missing)}.")
            return instance
        is_the_value = len(names) == 1 and (
            not isinstance(instance, list) or hasattr(self._schema.inputs[0].type, "dtype")
        )
        values = [instance] if is_the_value else instance
        if not isinstance(values, list) or len(values) != len(names):
            raise Refused(f"Instance {position} must be an object or a list with: {', '.join(map(str, names))}.")
        return dict(zip(names, values, strict=True))

    def sample(self) -> Any:
        with suppress(Exception):  # an example is optional, and has had many forms
            example = json.loads(self._model.metadata.get_serving_input(self._folder))
            if table := example.get("dataframe_split"):
                first = table["data"][0]
                return dict(zip(table["columns"], first, strict=True)) if "columns" in table else first
            inputs = example.get("inputs", example)
            if isinstance(inputs, dict) and self._schema.is_tensor_spec():
                return {name: tensor[0] for name, tensor in inputs.items()}
            return inputs[0] if isinstance(inputs, list) else inputs
        return None

    def open_card(self) -> None:
        if self._parts():
            torch_parts.open_card()

    def to(self, device: str) -> None:
        if device == "cpu":
            return
        torch_parts.move(self._parts(), device)
        if self._loader == "mlflow.pytorch":
            self._wrapper.device = device  # where it sends its inputs

    def is_on_card(self) -> bool | None:
        return torch_parts.any_on_card(self._parts(wrappers=2))

    def _parts(self, wrappers: int = 0) -> list[Any]:
        owner = getattr(self._wrapper, "python_model", self._wrapper)
        return torch_parts.find(getattr(owner, "__dict__", {}).values(), wrappers)


def _keep_on_the_cpu(loader: str | None) -> None:
    """These loaders would take a card unasked, which a template must not."""
    if loader == "mlflow.pytorch":
        os.environ["MLFLOW_DEFAULT_PREDICTION_DEVICE"] = "cpu"
    elif loader == "mlflow.transformers":
        os.environ["MLFLOW_DEFAULT_PREDICTION_DEVICE"] = "-1"
    elif loader == "mlflow.sentence_transformers":  # it has no setting for that
        flavour = vars(importlib.import_module(loader))
        if options := flavour.get("_get_load_kwargs"):
            flavour["_get_load_kwargs"] = lambda: {**options(), "device": "cpu"}


def _one_for_each(result: Any, count: int) -> Any:
    if hasattr(result, "iloc"):
        return _without_pandas_types(result)
    if isinstance(result, Mapping):
        if result and all(_has_rows(value) and len(value) == count for value in result.values()):
            return [dict(zip(result, row, strict=True)) for row in zip(*result.values(), strict=True)]
    elif _has_rows(result) and len(result) == count:
        return result
    return [result] if count == 1 else result


def _has_rows(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or bool(getattr(value, "shape", ()))


def _without_pandas_types(table: Any) -> Any:
    """Its times and its missing values have no JSON form."""
    import pandas

    def plain(value: Any) -> Any:
        if value is pandas.NA or value is pandas.NaT:
            return None
        return value.isoformat() if isinstance(value, (pandas.Timestamp, pandas.Timedelta)) else value

    if table.ndim == 1:
        return [plain(value) for value in table.tolist()]
    return [{name: plain(value) for name, value in row.items()} for row in table.to_dict("records")]
