"""The names that `evalkit.wire.dialect` and `evalkit.wire.apis` replace."""

from evalkit.wire.apis import DIALECTS as WIRES
from evalkit.wire.dialect import Dialect as Wire
from evalkit.wire.dialect import tool_name

__all__ = ["WIRES", "Wire", "tool_name"]
