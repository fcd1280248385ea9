"""Suites: their cases, their tools, and the running of those tools."""

from evalkit.suites.cases import load_cases
from evalkit.suites.load import load_suite
from evalkit.suites.sources import load_tools
from evalkit.suites.suite import Suite
from evalkit.suites.toolbox import Session, Toolbox

__all__ = ["Session", "Suite", "Toolbox", "load_cases", "load_suite", "load_tools"]
