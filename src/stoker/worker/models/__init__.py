"""The kinds of model that a worker can load. Each kind's libraries are imported only when it is used."""

from ..messages import HuggingFaceModel, MlflowModel, ModelSource, OnnxModel, PythonModel
from .interface import Model


def load(source: ModelSource) -> Model:
    """Load into host memory."""
    if isinstance(source, PythonModel):
        from .python import UserModel

        return UserModel(source)
    if isinstance(source, HuggingFaceModel):
        from . import hf

        return hf.load(source)
    if isinstance(source, OnnxModel):
        from .onnx import OnnxSession

        return OnnxSession(source.file)
    if isinstance(source, MlflowModel):
        from .mlflow import PyFunc

        return PyFunc(source.folder)
    from .sklearn import Estimator

    return Estimator(source.file)
