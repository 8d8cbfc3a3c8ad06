"""How many copies of a model run."""

from typing import Annotated, Any

from pydantic import model_validator

from stoker.spec.errors import Collector, SpecError
from stoker.spec.reading import fields
from stoker.spec.reading.keys import Keys
from stoker.spec.reading.section import Section
from stoker.spec.reading.values import read_integer, read_text

MOST_REPLICAS = 64


class Replicas(Section):
    min: Annotated[int, fields.integer(0, MOST_REPLICAS, "How many are kept running. By default, 0.")] = 0
    max: Annotated[int, fields.integer(1, MOST_REPLICAS, "How many may run under load. By default, `min` or 1.")] = 1
    target: Annotated[
        int | None,
        fields.integer(
            1,
            10_000,
            "Open requests for each replica before another starts. By default 2, or up to 8 for a model that "
            "batches and with `engine`.",
        ),
    ] = None

    @model_validator(mode="before")
    @classmethod
    def _max_follows_min(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"max": values.get("min") or 1, **values}


REPLICAS_KEYS = Keys(
    "`replicas`",
    "max: 4",
    Replicas.file_keys(),
    slips={"min": "minimum min_replicas", "max": "maximum max_replicas", "target": "concurrency"},
)


def read_replicas(value: object) -> Replicas:
    if not isinstance(value, dict | list):
        if read_text(value) == "0":
            raise SpecError("With 0 replicas it could never answer. To let it sleep when idle, leave `replicas` out.")
        count = read_integer(value, 1, MOST_REPLICAS)
        return Replicas(min=count, max=count)
    found = Collector()
    values = REPLICAS_KEYS.read(REPLICAS_KEYS.entries(value), found)
    if values.get("min", 0) > values.get("max", MOST_REPLICAS):
        found.add(f"`min` is {values['min']}, which is above `max`, {values['max']}. Lower it, or raise `max`.", "min")
    found.raise_any()
    return Replicas(**values)
