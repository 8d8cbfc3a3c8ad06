"""Hugging Face models, one class for each task."""

import importlib

from ...errors import CannotLoad
from ...messages import HuggingFaceModel
from ..interface import Model

_CLASSES = {
    "text-classification": ("classification", "TextClassification"),
    "token-classification": ("classification", "TokenClassification"),
    "embeddings": ("sentences", "Embeddings"),
    "reranking": ("sentences", "Reranking"),
    "text-generation": ("generation", "TextGeneration"),
    "text-to-text": ("generation", "TextToText"),
    "image-classification": ("media", "ImageClassification"),
    "speech-to-text": ("media", "SpeechToText"),
}


def load(source: HuggingFaceModel) -> Model:
    import transformers

    from . import kernels

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    module, name = _CLASSES[source.task]
    task = getattr(importlib.import_module(f".{module}", __name__), name)
    if task.has_kernel_choice:
        kernels.limit_caches()
    try:
        model: Model = task(source)
    except ValueError as error:
        if "trust_remote_code" not in str(error):
            raise
        raise CannotLoad(
            "The model needs to run Python code of its own. Read that code, and if you trust it, "
            "set `trust_remote_code: true`."
        ) from error
    return model
