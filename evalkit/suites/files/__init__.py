"""YAML and JSON, read into data that remembers its lines and which values were quoted."""

from evalkit.suites.files.nodes import Node, Problems
from evalkit.suites.files.read import file_kind, read_file
from evalkit.suites.files.syntax import to_yaml
from evalkit.suites.files.validate import load_record, validate

__all__ = ["Node", "Problems", "file_kind", "load_record", "read_file", "to_yaml", "validate"]
