"""What every record shares."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict

Json = dict[str, Any]


class Record(BaseModel):
    """A value that is stored as JSON. Unknown keys are mistakes."""

    model_config = ConfigDict(extra="forbid", defer_build=True, ser_json_inf_nan="constants")

    def data(self) -> Json:
        """The record as JSON data, without the fields that hold their default."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def but(self, **changes: Any) -> Self:
        """A shallow copy with these changes. Unlike `model_copy`, it carries over no cached property."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)
