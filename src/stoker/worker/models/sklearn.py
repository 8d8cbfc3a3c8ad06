"""A scikit-learn estimator saved with joblib."""

import os
import sys
from typing import Any

import joblib

from ..calls import Description, TensorSpec
from ..errors import CannotLoad, Refused, summarise
from ..tensors import DATATYPES, UNNAMED
from .interface import Model, by_position, refuse_unknown

_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples", "transform")


class Estimator(Model):
    def __init__(self, file: str) -> None:
        sys.path.append(os.getcwd())  # a pipeline's own transformers are imported by name
        try:
            self._estimator = joblib.load(file)
        except Exception as error:
            raise CannotLoad(
                f"joblib can't read the file ({summarise(error)}). It must come from joblib.dump, and the "
                "packages that it was saved with must be installed."
            ) from error
        self._methods = [name for name in _METHODS if hasattr(self._estimator, name)]
        if not self._methods:
            kind = type(self._estimator).__name__
            raise CannotLoad(f"The file holds a {kind}, which has no predict or transform. Save the estimator alone.")
        self.columns: list[str] = [str(name) for name in getattr(self._estimator, "feature_names_in_", [])]

    def to(self, device: str) -> None:
        """There is nothing to move; the replica refuses a card that stays unused."""

    def sample(self) -> Any:
        return dict.fromkeys(self.columns, 0) or [0] * getattr(self._estimator, "n_features_in_", 0) or None

    def describe(self) -> Description:
        features = getattr(self._estimator, "n_features_in_", None)
        inputs = [TensorSpec("input", "FP64", [-1, int(features)])] if features else []
        labels = getattr(getattr(self._estimator, "classes_", None), "dtype", None)  # only a classifier's is certain
        outputs = [] if labels is None else [TensorSpec(UNNAMED, DATATYPES.get(str(labels), "BYTES"), [-1])]
        return Description("sklearn", inputs, outputs)

    def from_record(self, record: dict[str, Any]) -> Any:
        return record if self.columns else by_position(record)

    def check(self, parameters: dict[str, Any]) -> None:
        refuse_unknown(parameters, ["method"])
        if parameters.get("method", self._methods[0]) not in self._methods:
            raise Refused(f"The method must be one of: {', '.join(self._methods)}.")

    def predict(self, instances: list[Any], parameters: dict[str, Any]) -> Any:
        result = getattr(self._estimator, parameters.get("method", self._methods[0]))(self._table(instances))
        if isinstance(result, list) and all(hasattr(output, "shape") for output in result):
            return list(zip(*result, strict=True))  # a classifier with several outputs gives one array for each
        return result.toarray() if hasattr(result, "toarray") else result

    def _table(self, instances: list[Any]) -> Any:
        """Rows as they came, or as a data frame for an estimator that was fitted on one."""
        if not self.columns:
            return instances
        import pandas

        rows = []
        for position, instance in enumerate(instances):
            if isinstance(instance, dict):
                if missing := [name for name in self.columns if name not in instance]:
                    raise Refused(f"Instance {position} lacks the columns: {', '.join(missing)}.")
                instance = [instance[name] for name in self.columns]
            if not isinstance(instance, list) or len(instance) != len(self.columns):
                raise Refused(f"Instance {position} must be an object or a list with: {', '.join(self.columns)}.")
            rows.append(instance)
        return pandas.DataFrame(rows, columns=self.columns)
