"""Tools from typed Python functions, or from the methods of a class."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from evalkit._util.hashing import digest
from evalkit._util.imports import import_file, line_of
from evalkit._util.text import hint
from evalkit.records import BadInputError
from evalkit.suites.files import Node, Report
from evalkit.suites.signatures import Signature

_Functions = dict[str, Callable[..., Any]]
_HOLDERS = ("__wrapped__", "func", "coroutine", "function", "fn")
"""Where the tool objects of agent frameworks keep the function that they were made from."""


@dataclass(frozen=True, eq=False)
class Code:
    """A Python tool source."""

    path: Path
    fresh: Callable[[], Any]
    """Makes the object whose attributes are the tools, once for each turn."""
    signatures: dict[str, Signature]
    hash: str

    @property
    def has_state(self) -> bool:
        return inspect.isclass(self.fresh) and hasattr(self.fresh, "state")


def read_code(path: Path, class_name: str, report: Report) -> Code | None:
    whole, before = Node(None, path, 0), report.errors
    if not path.is_file():
        report.error(whole, "cannot be read: No such file or directory")
        return None
    try:
        module, code_hash = import_file(path)
    except (Exception, SystemExit) as error:
        report.error(Node(None, path, line_of(error, path)), f"cannot be imported: {describe(error)}")
        return None
    classes = [
        name for name, item in _public(module).items() if _is_own(item, module) and inspect.isclass(item)
    ]
    owner = getattr(module, class_name, None)
    if class_name and not inspect.isclass(owner):
        report.error(whole, f"has no class {class_name!r}{hint(class_name, classes)}")
        return None
    if owner and (needed := _required(owner)):
        report.error(whole, f"{class_name}() must need no arguments, but needs {needed}")
    functions = _methods(owner) if owner else _functions(module, whole, report)
    signatures = _signatures(functions, owner, path, report)
    if not signatures and report.errors == before:
        advice = f"; for a class, write {path.name}:{classes[0]}" if classes and not owner else ""
        report.error(whole, f"has no public function with type hints{advice}")
    return Code(
        path, owner or (lambda: SimpleNamespace(**functions)), signatures, digest([code_hash, class_name])
    )


def describe(error: BaseException) -> str:
    """An exception as one phrase. The commonest types add nothing to their message."""
    if type(error) in (Exception, ValueError, RuntimeError) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _signatures(
    functions: _Functions, owner: type | None, path: Path, report: Report
) -> dict[str, Signature]:
    signatures = {}
    for name, function in functions.items():
        place = Node(None, path, inspect.unwrap(function).__code__.co_firstlineno)
        takes_self = owner is not None and not isinstance(
            inspect.getattr_static(owner, name), staticmethod | classmethod
        )
        if (
            not inspect.unwrap(function).__annotations__
            and len(inspect.signature(function).parameters) > takes_self
        ):
            report.warn(place, f"{name} has no type hints, so it is not a tool; `__all__` can list the tools")
            continue
        try:
            signatures[name] = Signature(name, function, path.name, skip_first=takes_self)
        except BadInputError as error:
            report.error(place, str(error))
    return signatures


def _public(module: ModuleType) -> dict[str, Any]:
    names = vars(module).get("__all__", [name for name in vars(module) if not name.startswith("_")])
    return {name: getattr(module, name, None) for name in names if name != "main"}


def _is_own(item: Any, module: ModuleType) -> bool:
    return "__all__" in vars(module) or getattr(item, "__module__", None) == module.__name__


def _is_function(item: Any) -> bool:
    wraps = inspect.getattr_static(item, "__wrapped__", None)
    return inspect.isfunction(item) or (callable(item) and wraps is not None and _is_function(wraps))


def _functions(module: ModuleType, place: Node, report: Report) -> _Functions:
    functions: _Functions = {}
    for name, item in _public(module).items():
        held = (inspect.getattr_static(item, holder, None) for holder in _HOLDERS)
        is_tool_object = (
            not inspect.isclass(item) and inspect.getattr_static(item, "description", ...) is not ...
        )
        function = next(filter(_is_function, (item, *held) if is_tool_object else (item,)), None)
        if function and _is_own(function, module) and function not in functions.values():
            given = getattr(item, "name", None) if is_tool_object else None  # what its agent calls it
            functions[given if isinstance(given, str) else name] = function
        elif not function and is_tool_object and "Tool" in type(item).__name__:
            report.warn(place, f"{name} hides its function, so it is not a tool; give its JSON definition")
    return functions


def _methods(owner: type) -> _Functions:
    bases = [base for base in owner.__mro__ if not base.__module__.startswith(("builtins", "pydantic"))]
    names = [name for base in reversed(bases) for name in vars(base) if not name.startswith("_")]
    members: dict[str, Any] = {name: getattr(owner, name, None) for name in names}
    return {name: item for name, item in members.items() if _is_function(item) or inspect.ismethod(item)}


def _required(owner: type) -> str:
    parameters = inspect.signature(owner).parameters.values()
    named = [it for it in parameters if it.kind not in (it.VAR_KEYWORD, it.VAR_POSITIONAL)]
    return ", ".join(it.name for it in named if it.default is it.empty)
