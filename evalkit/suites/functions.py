"""Tools from typed Python functions, or from the methods of a class."""

import contextlib
import importlib
import inspect
import sys
import traceback
import typing
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from evalkit.records import BadInputError, digest
from evalkit.suites.files import Node, Report, hint
from evalkit.suites.signatures import Signature


@dataclass(frozen=True)
class Code:
    """A Python tool source."""

    path: Path
    owner: Any
    """The module, or the class that is made anew for each turn."""
    signatures: dict[str, Signature]
    hash: str

    @property
    def has_state(self) -> bool:
        return inspect.isclass(self.owner) and hasattr(self.owner, "state")

    def fresh(self) -> Any:
        return self.owner() if inspect.isclass(self.owner) else self.owner


def read_code(path: Path, class_name: str, report: Report) -> Code | None:
    try:
        source = path.read_bytes()
        module = _import(path, source)
    except (Exception, SystemExit) as error:
        report.error(Node(None, path, _line_in(path, error)), f"cannot be imported: {describe(error)}")
        return None
    classes = [name for name, item in _own(module).items() if inspect.isclass(item)]
    if class_name and not inspect.isclass(getattr(module, class_name, None)):
        report.error(Node(None, path, 0), f"has no class {class_name!r}{hint(class_name, classes)}")
        return None
    owner = getattr(module, class_name) if class_name else module
    signatures = {}
    for name, function in (_methods(owner) if class_name else _functions(module)).items():
        place = Node(
            None, path, getattr(getattr(inspect.unwrap(function), "__code__", 0), "co_firstlineno", 0)
        )
        try:
            unbound = bool(class_name) and inspect.isfunction(inspect.getattr_static(owner, name))
            signatures[name] = Signature(name, function, path.name, skip_first=unbound)
        except BadInputError as error:
            report.error(place, str(error))
    if class_name and (needed := _required(owner)):
        report.error(Node(None, path, 0), f"{class_name}() must need no arguments, but needs {needed}")
    if not signatures and not report.errors:
        advice = f"; for a class, write {path.name}:{classes[0]}" if classes and not class_name else ""
        report.error(Node(None, path, 0), f"has no public function{advice}")
    return Code(path, owner, signatures, digest([source.hex(), class_name]))


def describe(error: BaseException) -> str:
    """An exception as one phrase. The commonest types add nothing to their message."""
    if type(error) in (Exception, ValueError, RuntimeError) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _import(path: Path, source: bytes) -> ModuleType:
    """Under a name of its own, since many suites have a tools.py; the files beside it can be imported."""
    path = path.resolve()
    name = f"evalkit_tools_{digest(str(path))}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    with contextlib.redirect_stdout(sys.stderr):
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _line_in(path: Path, error: BaseException) -> int:
    file = str(path.resolve())
    if isinstance(error, SyntaxError) and error.filename == file:
        return error.lineno or 0
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    return (lines[-1] or 0) if lines else 0


def _own(module: ModuleType) -> dict[str, Any]:
    if "__all__" in vars(module):
        return {name: getattr(module, name, None) for name in module.__all__}
    return {
        name: item
        for name, item in vars(module).items()
        if not name.startswith("_") and getattr(item, "__module__", None) == module.__name__
    }


def _functions(module: ModuleType) -> dict[str, Callable[..., Any]]:
    return {
        name: item
        for name, item in _own(module).items()
        if name != "main" and callable(item) and inspect.isfunction(inspect.unwrap(item))
    }


def _methods(owner: type) -> dict[str, Callable[..., Any]]:
    bases = [base for base in owner.__mro__ if not base.__module__.startswith(("builtins", "pydantic"))]
    names = [name for base in reversed(bases) for name in vars(base) if not name.startswith("_")]
    members = {name: getattr(owner, name, None) for name in names}
    return {
        name: typing.cast(Callable[..., Any], item)
        for name, item in members.items()
        if inspect.isfunction(item) or inspect.ismethod(item)
    }


def _required(owner: type) -> str:
    parameters = inspect.signature(owner).parameters.values()
    return ", ".join(
        it.name
        for it in parameters
        if it.default is it.empty and it.kind not in (it.VAR_KEYWORD, it.VAR_POSITIONAL)
    )
