"""Tools from Python: a file's or module's functions, a list of them, or the methods of a class."""

import contextlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from evalkit._util.hashing import digest
from evalkit._util.imports import import_file, line_of
from evalkit._util.text import hint
from evalkit.records import BadInputError, Tool
from evalkit.suites.files import Node, Problems, file_kind
from evalkit.suites.tools import frameworks
from evalkit.suites.tools.frameworks import AgentCode, FoundTool
from evalkit.suites.tools.signatures import Signature

_FILE = re.compile(r"(.*\.py)(?::(\w+))?", re.IGNORECASE)
_MODULE = re.compile(r"(\w+(?:\.\w+)*)(?::(\w+))?")
_HIDDEN = "{} shows no Python function, so it is not a tool; give its JSON definition"


class PythonLocation(NamedTuple):
    path: Path
    name: str
    """The class, list or agent in the file that holds the tools; empty for the whole file."""


@dataclass(frozen=True, eq=False)
class PythonTools:
    """The tools of one Python source."""

    path: Path
    owner: type | None
    """The class whose methods they are."""
    functions: dict[str, Callable[..., Any]]
    signatures: dict[str, Signature]
    hash: str
    agent_code: AgentCode
    """The file's functions that were left out because they belong to the agent."""
    working_folder: Path | None
    """Where the file's import went with `os.chdir`, if it did. Its tools expect to run there."""

    @property
    def tools(self) -> list[Tool]:
        return [signature.tool for signature in self.signatures.values()]

    @property
    def has_state(self) -> bool:
        return hasattr(self.owner, "state")

    def instantiate(self) -> Any:
        """The object whose attributes are the tools. Each turn gets a new one."""
        return self.owner() if self.owner else SimpleNamespace(**self.functions)


def locate_python(source: str, folder: Path) -> PythonLocation | None:
    """Where `tools.py` or `package.module`, with `:NAME` or without, is. None for any other source."""
    if file := _FILE.fullmatch(source):
        return PythonLocation(folder / file[1], file[2] or "")
    module = _MODULE.fullmatch(source)
    if not module or file_kind(Path(source)):
        return None
    parts = module[1].split(".")
    roots = [folder, Path(), *map(Path, sys.path)]
    with contextlib.suppress(ValueError):  # an editable install need not be on the path
        installed = importlib.util.find_spec(parts[0])
        if installed and installed.submodule_search_locations:
            roots += [Path(location).parent for location in installed.submodule_search_locations]
    for root in roots:
        stem = root.joinpath(*parts)
        for path in (stem / "__init__.py", stem.with_suffix(".py")):
            if path.is_file():
                return PythonLocation(path, module[2] or "")
    return None


def read_python(location: PythonLocation, problems: Problems) -> PythonTools | None:
    """Import the file and find its tools. None, with an error added, when that cannot be done."""
    path, name = location
    whole, errors_before = Node(None, path, 0), problems.errors
    if not path.is_file():
        problems.error(whole, "cannot be read: No such file or directory")
        return None
    start = Path.cwd()
    try:
        with contextlib.chdir(start):  # the paths that are still to be read start from here
            module, code_hash = import_file(path)
            end = Path.cwd()
    except (Exception, SystemExit) as error:
        problems.error(Node(None, path, line_of(error, path)), f"cannot be imported: {describe_error(error)}")
        return None

    holder = getattr(module, name, None)
    owner = holder if inspect.isclass(holder) else None
    agent_code = AgentCode()
    if owner:
        found = _methods(owner, whole, problems)
    elif name:
        found = _named_tools(module, name, whole, problems)
    else:
        if "__all__" not in vars(module):
            agent_code = frameworks.agent_code(module, path.read_bytes())
        found = _module_tools(module, agent_code.functions, whole, problems)
    signatures = _signatures(found, owner, path, problems)
    if not signatures and problems.errors == errors_before:
        classes = [key for key, item in _own_names(module).items() if inspect.isclass(item)]
        advice = f"; for a class, write {path.name}:{classes[0]}" if classes and not name else ""
        problems.error(whole, f"has no public function with type hints{advice}")
    return PythonTools(
        path=path,
        owner=owner,
        functions={tool.name: tool.function for tool in found if tool.name in signatures},
        signatures=signatures,
        hash=digest([code_hash, name]),
        agent_code=agent_code,
        working_folder=None if end == start else end,
    )


def describe_error(error: BaseException) -> str:
    """An exception as one phrase. The commonest types add nothing to their message."""
    if type(error) in (Exception, ValueError, RuntimeError) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _methods(owner: type, place: Node, problems: Problems) -> list[FoundTool]:
    parameters = inspect.signature(owner).parameters.values()
    named = [it for it in parameters if it.kind not in (it.VAR_KEYWORD, it.VAR_POSITIONAL)]
    if needed := ", ".join(it.name for it in named if it.default is it.empty):
        problems.error(place, f"{owner.__name__}() must need no arguments, but needs {needed}")
    bases = [base for base in owner.__mro__ if not base.__module__.startswith(("builtins", "pydantic"))]
    names = [name for base in reversed(bases) for name in vars(base) if not name.startswith("_")]
    members: dict[str, Any] = {name: getattr(owner, name, None) for name in names}
    return [FoundTool(name, item) for name, item in members.items() if frameworks.is_function(item)]


def _named_tools(module: ModuleType, name: str, place: Node, problems: Problems) -> list[FoundTool]:
    """The tools of `FILE:NAME`, where NAME is a list, an agent, a module or one tool."""
    if not hasattr(module, name):
        problems.error(place, f"has no class or list named {name!r}{hint(name, _public_names(module))}")
        return []
    holder = getattr(module, name)
    if inspect.ismodule(holder):
        return _module_tools(holder, (), place, problems)
    found = []
    for item_name, item in frameworks.members(holder) or [(frameworks.name_of(holder), holder)]:
        if tool := frameworks.as_tool(item, item_name):
            found.append(tool._replace(name=item_name, is_declared=True))
        else:
            problems.warn(place, _HIDDEN.format(item_name))
    return found


def _module_tools(
    module: ModuleType, left_out: tuple[str, ...], place: Node, problems: Problems
) -> list[FoundTool]:
    """The functions that the module defines, and those that it gives to its agent or lists as tools."""
    found: dict[Any, FoundTool] = {}  # by function, since one may have two names
    for name, item in _public_names(module).items():
        tool = frameworks.as_tool(item, name)
        if tool is None:
            if frameworks.is_tool_object(item) and "Tool" in type(item).__name__:
                problems.warn(place, _HIDDEN.format(name))
        elif _is_own(tool.function, module) and name not in left_out:
            known = found.setdefault(tool.function, tool)
            if tool.is_declared and not known.is_declared:  # its agent goes by the tool object's name
                found[tool.function] = tool
    # In a file that only defines tools, a list may be there for another purpose.
    takes_lists = bool(left_out) or not found
    for name, item in _public_names(module).items():
        is_holder = frameworks.is_wrapped_toolset(item) or (
            frameworks.is_agent(item) and not inspect.isclass(item)
        )
        if "tool" in name.lower():
            is_holder |= takes_lists or _is_tool_list(name, item)
        if is_holder and any(frameworks.as_tool(member, "") for _, member in frameworks.members(item)):
            for tool in _named_tools(module, name, place, problems):
                found[tool.function] = tool
    return list(found.values())


def _is_tool_list(name: str, item: Any) -> bool:
    """Whether a list's name, or a framework's tool in it, leaves no doubt that it holds tools."""
    if not isinstance(item, list | tuple):
        return False
    return bool(frameworks.TOOL_LIST.fullmatch(name)) or any(map(frameworks.is_tool_object, item))


def _public_names(module: ModuleType) -> dict[str, Any]:
    names = vars(module).get("__all__", [name for name in vars(module) if not name.startswith("_")])
    return {name: getattr(module, name, None) for name in names if name != "main"}


def _own_names(module: ModuleType) -> dict[str, Any]:
    return {name: item for name, item in _public_names(module).items() if _is_own(item, module)}


def _is_own(item: Any, module: ModuleType) -> bool:
    """Whether the module defines the item or exports it. A package also owns what its modules define."""
    home = str(getattr(item, "__module__", ""))
    if "__all__" in vars(module) or home == module.__name__:
        return True
    return Path(module.__file__ or "").name == "__init__.py" and home.startswith(f"{module.__package__}.")


def _signatures(
    found: list[FoundTool], owner: type | None, path: Path, problems: Problems
) -> dict[str, Signature]:
    signatures = {}
    for tool in found:
        function = inspect.unwrap(tool.function)
        is_here = Path(function.__code__.co_filename) == path.resolve()
        place = Node(None, path, function.__code__.co_firstlineno if is_here else 0)
        takes_self = owner is not None and not isinstance(
            inspect.getattr_static(owner, tool.name), staticmethod | classmethod
        )
        try:
            signature = Signature(tool, path.name, skip_first=takes_self)
        except BadInputError as error:
            problems.error(place, str(error))
            continue
        if signature.is_typed or tool.is_declared:
            signatures[tool.name] = signature
        else:
            problems.warn(
                place, f"{tool.name} has no type hints, so it is not a tool; `__all__` can list the tools"
            )
    return signatures
