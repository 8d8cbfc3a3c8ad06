"""Reads what a Hugging Face folder says about itself."""

import json
from pathlib import Path
from typing import Any

from stoker.core.models.huggingface import OLD_WEIGHTS, WEIGHTS, Metadata
from stoker.spec.errors import SpecError


def read_metadata(folder: Path, shown_as: str) -> Metadata:
    is_sentence_model = (folder / "modules.json").is_file()
    if not is_sentence_model and not (folder / "config.json").is_file():
        raise SpecError(f"{shown_as} has no config.json. Give a model that save_pretrained() wrote.")
    card = folder / "README.md"
    return Metadata(
        config=_read_object(folder / "config.json", shown_as),
        sentence_config=_read_object(folder / "config_sentence_transformers.json", shown_as)
        if is_sentence_model
        else None,
        card=card.read_text("utf-8-sig", errors="replace") if card.is_file() else "",
    )


def require_weights(folder: Path, shown_as: str) -> None:
    if not any(any(folder.glob(pattern)) for name in WEIGHTS + OLD_WEIGHTS for pattern in (name, f"*/{name}")):
        raise SpecError(f"{shown_as} has no weights for transformers: neither {WEIGHTS[0]} nor {OLD_WEIGHTS[0]}.")


def _read_object(file: Path, shown_as: str) -> dict[str, Any]:
    if not file.is_file():
        return {}
    try:
        value = json.loads(file.read_text("utf-8"))  # as strictly as transformers will
    except (ValueError, RecursionError) as error:
        raise SpecError(f"{file.name} in {shown_as} is not JSON in plain UTF-8: {error}") from None
    if not isinstance(value, dict):
        raise SpecError(f"{file.name} in {shown_as} must hold a JSON object.")
    return value
