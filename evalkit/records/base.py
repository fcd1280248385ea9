"""What every record shares."""

import hashlib
import json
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


def digest(value: object, length: int = 16) -> str:
    """A short hash of JSON data that ignores key order."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]
