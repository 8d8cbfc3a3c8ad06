"""The key under which a step's output is found again."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from stoker.core.runs.pipeline import substance


@dataclass(frozen=True)
class Ingredients:
    owner: str
    project: str
    step: str
    document: Mapping[str, Any]
    parameters: Mapping[str, str]
    inputs: Mapping[str, str]  # by step, the key of its output's content
    files: str  # the key of the content of the project's files that it reads
    secrets: Mapping[str, float]  # when each was set, since even a hash of a value can be guessed from


def recipe_of(ingredients: Ingredients) -> str:
    return _hash(asdict(ingredients) | {"document": substance(ingredients.document)})


def key_for(recipe: str, image: str | None) -> str:
    """The image is apart, since it may be known only once the step has pulled it."""
    return _hash([recipe, image])


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
