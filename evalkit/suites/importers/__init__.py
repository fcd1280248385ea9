"""Other tools' test files, read as cases. A format is one module with `recognises` and `convert`."""

from evalkit.records import Tool
from evalkit.suites.files import Node, Problems
from evalkit.suites.importers import adk, deepeval, promptfoo
from evalkit.suites.importers.conversion import Conversion

_FORMATS = {"ADK": adk, "DeepEval": deepeval, "promptfoo": promptfoo}


def import_cases(file: Node, tools: list[Tool] | None, problems: Problems) -> list[Node] | None:
    """The file's tests in the form of evalkit's cases; None when it is in none of these formats.

    One warning names the labels that have no counterpart here, so that none is lost without a word.
    """
    for name, importer in _FORMATS.items():
        if importer.recognises(file):
            conversion = Conversion(tools, problems)
            importer.convert(file, conversion)
            if conversion.dropped:
                labels = ", ".join(f"{label} ({count})" for label, count in conversion.dropped.items())
                message = f"these {name} labels do not carry over, and are not checked: {labels}"
                problems.warn(Node(None, file.file, 0), message)
            return conversion.cases
    return None
