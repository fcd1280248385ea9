"""What agent frameworks add to a Python file: tool objects, injected parameters, and the agent itself.

No framework is imported here. Each rule goes by conventions that they share.
"""

import ast
import inspect
import re
import sys
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

_FUNCTION_ATTRIBUTES = ("__wrapped__", "func", "coroutine", "function", "fn", "_run")
"""Where tool objects keep their function. `_run` is the method that a subclass of a base tool defines."""
_SCHEMA_ATTRIBUTES = ("tool_call_schema", "params_json_schema", "function_schema.json_schema")
"""Where tool objects keep the schema that the model sees."""
_INJECTED_TYPE = re.compile(r"Injected|Context(Wrapper)?\b|Runtime\b|RunnableConfig|Callback")
_INJECTED_NAME = "tool_context"
"""Google's ADK injects a parameter of this name, whatever its type."""
_AGENT_TYPE = re.compile(r"Agent|Pregel|Runner", re.IGNORECASE)


class FoundTool(NamedTuple):
    """A function that serves as a tool."""

    name: str
    function: Callable[..., Any]
    visible: frozenset[str] | None = None
    """The parameters that its framework shows the model; None when it does not say."""
    description: str = ""
    """For a function with no docstring."""
    is_declared: bool = False
    """A list or a tool object says that it is a tool, so it needs no type hints to be taken for one."""


def is_function(item: Any) -> bool:
    """A function or method, or a wrapper that says which one it stands for."""
    if inspect.isfunction(item) or inspect.ismethod(item):
        return True
    return callable(item) and is_function(inspect.getattr_static(item, "__wrapped__", None))


def is_tool_object(item: Any) -> bool:
    if inspect.isclass(item) or inspect.ismodule(item):
        return False
    return inspect.getattr_static(item, "description", ...) is not ...


def as_tool(item: Any, name: str) -> FoundTool | None:
    """A function, or the function inside a framework's tool object under the name that its agent uses."""
    if not is_tool_object(item):
        return FoundTool(name, item) if is_function(item) else None
    held = (getattr(item, attribute, None) for attribute in _FUNCTION_ATTRIBUTES)
    function = next(filter(is_function, [item, *held]), None)
    if function is None:
        return None
    own_name = getattr(item, "name", None)
    if isinstance(own_name, str):
        name = own_name
    return FoundTool(name, function, _visible_parameters(item), str(item.description or ""), True)


def _visible_parameters(tool: Any) -> frozenset[str] | None:
    for path in _SCHEMA_ATTRIBUTES:
        schema = tool
        for attribute in path.split("."):
            schema = getattr(schema, attribute, None)
        if isinstance(schema, dict):
            return frozenset(schema.get("properties", ()))
        if hasattr(schema, "model_fields"):
            return frozenset(schema.model_fields)
    return None


def members(holder: Any) -> list[Any] | None:
    """The items of a list or dictionary, or the tools of an agent or toolset. None for anything else."""
    if not isinstance(holder, list | tuple | dict):
        holder = getattr(holder, "tools", None) or getattr(holder, "toolsets", None)
    if isinstance(holder, dict):
        holder = list(holder.values())
    if not isinstance(holder, list | tuple):
        return None
    found = []
    for item in holder:
        is_toolset = not is_tool_object(item) and isinstance(getattr(item, "tools", None), dict)
        found += item.tools.values() if is_toolset else [item]
    return found


def is_injected(name: str, annotation: Any) -> bool:
    """Whether a framework supplies this parameter, and not the model.

    Its type, or a marker on it, is then a library's class with a name such as `RunContext` or
    `InjectedState`. An annotation that could not be evaluated is given as text.
    """
    if name == _INJECTED_NAME:
        return True
    if isinstance(annotation, str):
        return _INJECTED_TYPE.search(annotation) is not None
    return any(_INJECTED_TYPE.search(kind.__name__) for kind in _library_classes(annotation))


def _library_classes(annotation: Any) -> Iterator[type]:
    """The classes from installed packages that an annotation mentions, and their bases."""
    kind = typing.get_origin(annotation) or annotation
    for base in inspect.getmro(kind if inspect.isclass(kind) else type(kind)):
        if is_from_library(base):
            yield base
    for argument in typing.get_args(annotation):
        yield from _library_classes(argument)


def is_from_library(item: Any) -> bool:
    """Whether an installed package defines this class or function."""
    file = getattr(sys.modules.get(getattr(item, "__module__", "")), "__file__", None) or ""
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def agent_functions(module: ModuleType, source: bytes) -> list[str]:
    """The functions of a file that run its agent, and so are not its tools, in the order written.

    Such a function offers tools to a model or uses a framework's agent, itself or through other names in
    the file. One that the file registers as a tool stays a tool, as a sub-agent does.
    """
    tree = ast.parse(source)
    definitions = dict(_definitions(tree))
    uses = {name: _names_in(nodes) for name, nodes in definitions.items()}
    running = {name for name, item in vars(module).items() if _is_agent(item)}
    running |= {name for name, nodes in definitions.items() if any(map(_offers_tools, nodes))}
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    running |= {node.name for node in functions if _is_named_as_agent(node)}
    registered = _registered(tree)
    running -= registered
    while more := {name for name, used in uses.items() if used & running} - running - registered:
        running |= more
    return [node.name for node in functions if node.name in running]


def _definitions(tree: ast.Module) -> Iterator[tuple[str, list[ast.AST]]]:
    """Each name that the file defines, with the code that gives it its value."""
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name, list(node.body)
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            for target in targets:
                if isinstance(target, ast.Name):
                    yield target.id, [node.value]


def _names_in(nodes: list[ast.AST]) -> set[str]:
    """The names that the code uses and does not itself assign."""
    names = [node for root in nodes for node in ast.walk(root) if isinstance(node, ast.Name)]
    return {node.id for node in names} - {node.id for node in names if isinstance(node.ctx, ast.Store)}


def _is_agent(item: Any) -> bool:
    """A library's agent, its class, or a function that makes one, such as `create_agent`."""
    if inspect.isfunction(item):
        return is_from_library(item) and _AGENT_TYPE.search(item.__name__) is not None
    kind = item if inspect.isclass(item) else type(item)
    return any(_AGENT_TYPE.search(base.__name__) and is_from_library(base) for base in inspect.getmro(kind))


def _offers_tools(code: ast.AST) -> bool:
    for node in ast.walk(code):
        if isinstance(node, ast.Attribute) and node.attr == "bind_tools":
            return True
        if isinstance(node, ast.Call):
            keys = {keyword.arg for keyword in node.keywords}
        elif isinstance(node, ast.Dict):
            keys = {str(key.value) for key in node.keys if isinstance(key, ast.Constant)}
        else:
            continue
        if "tools" in keys and keys & {"model", "messages"}:
            return True
    return False


def _is_named_as_agent(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """For an entry point whose work is done in another file. `--agent` fills `user_message` by name."""
    parameters = [parameter.arg for parameter in function.args.args]
    return function.name in ("agent", "run_agent") or parameters[:1] == ["user_message"]


def _registered(tree: ast.Module) -> set[str]:
    """The functions that stand in a list or dictionary, or under a decorator such as `@agent.tool`."""
    names = set()
    functions = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.List | ast.Dict):
            items = node.values if isinstance(node, ast.Dict) else node.elts
            names |= {item.id for item in items if isinstance(item, ast.Name)}
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            functions.add(node.name)
            if any("tool" in ast.unparse(decorator).lower() for decorator in node.decorator_list):
                names.add(node.name)
    return names & functions
