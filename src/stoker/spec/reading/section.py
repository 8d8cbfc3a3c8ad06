"""The base of the file's models. Each field carries its `Key`, so a key is declared in one place."""

from pydantic import BaseModel, ConfigDict

from stoker.spec.reading.keys import Key


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    @classmethod
    def file_keys(cls) -> dict[str, Key]:
        return {name: key for name, field in cls.model_fields.items() for key in field.metadata if isinstance(key, Key)}
