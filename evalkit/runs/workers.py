"""Moved to `runs.budget`."""

from evalkit.runs.budget import work_through as work_through
