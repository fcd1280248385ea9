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
_AGENT_TYPE = re.compile(r"Agent|Pregel|Runner")
_AGENT_METHODS = ("run", "run_async", "invoke")
_AGENT_FACTORY = re.compile(r"(create|initialize)_\w*agent")
TOOL_LIST = re.compile(r"_?(all_)?tools", re.IGNORECASE)
"""The name of a list of all of a file's tools. One such as `WRITE_TOOLS` may hold only some."""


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
    description = str(item.description or "")
    return FoundTool(_own_name(item, name), function, _visible_parameters(item), description, True)


def _own_name(item: Any, default: str) -> str:
    name = getattr(item, "name", None) if is_tool_object(item) else None
    return name if isinstance(name, str) else default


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


def members(holder: Any) -> list[tuple[str, Any]]:
    """The items of a list or dictionary, or the tools of an agent or toolset, as the model knows them."""
    if is_wrapped_toolset(holder):
        prefix = f"{holder.prefix}_" if getattr(holder, "prefix", None) else ""
        renamed = {old: new for new, old in getattr(holder, "name_map", {}).items()}
        return [(prefix + renamed.get(name, name), item) for name, item in members(holder.wrapped)]
    if not isinstance(holder, list | tuple | dict):
        holder = getattr(holder, "tools", None) or getattr(holder, "toolsets", None)
    if isinstance(holder, dict):
        return [(_own_name(item, str(key)), item) for key, item in holder.items()]
    if not isinstance(holder, list | tuple):
        return []
    found = []
    for item in holder:
        has_tools = not is_tool_object(item) and isinstance(getattr(item, "tools", None), dict)
        inner = members(item) if has_tools or _is_toolset(item) else []
        if inner or has_tools:
            found += inner
        else:
            found.append((name_of(item), item))
    return found


def _is_toolset(item: Any) -> bool:
    return any(base.__name__.endswith("Toolset") for base in type(item).__mro__)


def is_wrapped_toolset(item: Any) -> bool:
    """A toolset round another, whose tools it may prefix or rename."""
    return _is_toolset(item) and hasattr(item, "wrapped")


def name_of(item: Any) -> str:
    name = getattr(item, "__name__", None) or getattr(item, "name", None) or type(item).__name__
    return _own_name(item, str(name))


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


class AgentCode(NamedTuple):
    """The public functions of a file that belong to its agent, and so are not its tools."""

    functions: tuple[str, ...] = ()
    entry_point: str = ""
    """The one that starts the agent, when that is clear."""


def agent_code(module: ModuleType, source: bytes) -> AgentCode:
    """Tell an agent's own functions from its tools, where one file has both.

    A function runs the agent if it offers tools to a model or uses a framework's agent, itself or through
    other names in the file. One that the file registers as a tool stays a tool, as a sub-agent does. Where
    a file has a list of all its tools, or runs an agent and registers tools, its other functions are helpers.
    """
    tree = ast.parse(source)
    definitions = dict(_definitions(tree))
    uses = {name: _names_in(nodes) for name, nodes in definitions.items()}
    nodes = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    public = [node.name for node in nodes if not node.name.startswith("_") and node.name != "main"]
    functions = {node.name for node in nodes}
    lists = [name for name in uses.keys() - functions if TOOL_LIST.fullmatch(name)]
    listed = {used for name in lists for used in uses[name]} & functions
    # A function that a list calls, to make a definition, is not in it.
    listed -= {ast.unparse(node.func) for name in lists for node in _calls_in(definitions[name])}
    registered = listed | (_registered(tree) & functions)

    running = {name for name, item in vars(module).items() if is_agent(item)}
    running |= {name for name, code in definitions.items() if any(map(_offers_tools, code))}
    handing_over = {
        name
        for name, code in definitions.items()
        if any(_hands_over(call, registered) for call in _calls_in(code))
    }
    running |= handing_over
    running |= {node.name for node in nodes if _is_named_as_agent(node)}
    running -= registered
    while more := {name for name, used in uses.items() if used & running} - running - registered:
        running |= more
    runners = [name for name in public if name in running]
    if not (runners or listed or handing_over):
        return AgentCode()

    left_out = runners
    if registered:
        # A name in quotes may be that of a tool's definition, or of a branch that calls the tool.
        quoted = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
        left_out = [name for name in public if name in running or name not in registered | quoted]
    inner = {used for name in running - {"main"} for used in uses.get(name, ()) if used != name}
    outermost = [name for name in runners if name not in inner]
    return AgentCode(tuple(left_out), outermost[0] if len(outermost) == 1 else "")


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


def is_agent(item: Any) -> bool:
    """A library's agent, its class, or a function that makes one, such as `create_agent`."""
    if inspect.isfunction(item):
        return is_from_library(item) and _AGENT_FACTORY.fullmatch(item.__name__) is not None
    kind = item if inspect.isclass(item) else type(item)
    if not any(hasattr(kind, method) for method in _AGENT_METHODS):  # such as a scraper's UserAgent
        return False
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


def _calls_in(code: list[ast.AST]) -> list[ast.Call]:
    return [node for root in code for node in ast.walk(root) if isinstance(node, ast.Call)]


def _hands_over(call: ast.Call, registered: set[str]) -> bool:
    """Whether the call is given the file's tools: as `tools`, or as an argument of something named agent."""
    given = [keyword.value for keyword in call.keywords if keyword.arg == "tools"]
    if "agent" in ast.unparse(call.func).lower():
        given += call.args
    for value in given:
        if isinstance(value, ast.List | ast.Tuple) and _names_in([value]) & registered:
            return True
        if isinstance(value, ast.Name) and value.id.lower().endswith("tools") and registered:
            return True
    return False


def _is_named_as_agent(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """For an entry point whose work is done in another file. `--agent` fills `user_message` by name."""
    parameters = [parameter.arg for parameter in function.args.args]
    return function.name in ("agent", "run_agent") or parameters[:1] == ["user_message"]


def _registered(tree: ast.Module) -> set[str]:
    """The names that stand in a collection, or are given to a decorator or call such as `agent.tool`."""
    names = set()
    for node in ast.walk(tree):
        items: list[ast.expr] = []
        if isinstance(node, ast.List | ast.Tuple | ast.Set):
            items = node.elts
        elif isinstance(node, ast.Dict):
            items = node.values
        elif isinstance(node, ast.Call) and _mentions_tool(node.func):
            items = [*node.args, *(keyword.value for keyword in node.keywords)]
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            items = [ast.Name(node.name) for decorator in node.decorator_list if _mentions_tool(decorator)]
        names |= {item.id for item in items if isinstance(item, ast.Name)}
    return names


def _mentions_tool(code: ast.expr) -> bool:
    return "tool" in ast.unparse(code).lower()
