"""Suites: their cases, their tools, and the running of those tools."""

from evalkit.suites.cases import load_cases, read_inline_labels
from evalkit.suites.files import load_record, to_yaml
from evalkit.suites.load import load_policy, load_suite
from evalkit.suites.suite import Suite
from evalkit.suites.tools import load_tools
from evalkit.suites.tools.toolbox import Session, Toolbox, ToolLoop

__all__ = [
    "Session",
    "Suite",
    "ToolLoop",
    "Toolbox",
    "load_cases",
    "load_policy",
    "load_record",
    "load_suite",
    "load_tools",
    "read_inline_labels",
    "to_yaml",
]
