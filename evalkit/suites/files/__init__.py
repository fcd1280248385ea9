"""YAML, JSON, JSON Lines and CSV, read into data that remembers its lines and how its values were typed."""

from evalkit.suites.files.nodes import Node, Plain
from evalkit.suites.files.read import file_kind, read_file
from evalkit.suites.files.report import Report
from evalkit.suites.files.settle import branches, child, settle
from evalkit.suites.files.validate import validate

__all__ = [
    "Node",
    "Plain",
    "Report",
    "branches",
    "child",
    "file_kind",
    "read_file",
    "settle",
    "validate",
]
