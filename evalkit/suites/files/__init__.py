"""YAML, JSON and tables, read into data that remembers its lines and which values were quoted."""

from evalkit.stages.labels import UnquotedScalar as Plain
from evalkit.stages.labels import coerce
from evalkit.stages.schemas import Subschema
from evalkit.suites.files.nodes import Node, Problems
from evalkit.suites.files.read import file_kind, read_file
from evalkit.suites.files.syntax import to_yaml
from evalkit.suites.files.validate import load_record, validate

__all__ = [
    "Node",
    "Plain",
    "Problems",
    "Report",
    "file_kind",
    "load_record",
    "read_file",
    "settle",
    "to_yaml",
    "validate",
]

Report = Problems


def settle(value, schema, label):  # type: ignore[no-untyped-def]
    return coerce(value, Subschema(schema), label=label)
