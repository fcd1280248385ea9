"""Tools as agent frameworks' users write them, with the real libraries."""

from pathlib import Path

import pytest

from evalkit.cli import main
from evalkit.suites import load_suite
from tests.support.suites import call_all, mistakes, with_code, write_suite

LANGCHAIN = '''
    from typing import Annotated
    from langchain.agents import create_agent
    from langchain.tools import ToolRuntime
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import InjectedToolArg, InjectedToolCallId, tool
    from langgraph.prebuilt import InjectedState

    @tool
    def track(order_id: str, config: RunnableConfig, runtime: ToolRuntime,
              state: Annotated[dict, InjectedState], user: Annotated[str, InjectedToolArg],
              call_id: Annotated[str, InjectedToolCallId]) -> str:
        """Track an order."""
        return f"{order_id} {config.get('configurable', 'shipped')}"

    def answer(question: str) -> str:
        return create_agent("openai:any", [track]).invoke({"messages": [question]})
'''
LANGCHAIN_BARE = '''
    from typing import Annotated
    from langchain_core.runnables import RunnableConfig
    from langgraph.prebuilt import InjectedState

    def track(order_id: str, cart: Annotated[list, InjectedState("cart")],
              config: RunnableConfig | None = None) -> str:
        """Track an order."""
        return f"{order_id} shipped"
'''
LANGCHAIN_CLASS = """
    from langchain_core.callbacks import CallbackManagerForToolRun
    from langchain_core.tools import BaseTool

    class Track(BaseTool):
        name: str = "track"
        description: str = "Track an order."

        def _run(self, order_id: str, run_manager: CallbackManagerForToolRun | None = None) -> str:
            return f"{order_id} shipped"

    tracker = Track()
"""
PYDANTIC_AI = '''
    from __future__ import annotations
    from pydantic_ai import Agent, RunContext

    shop = Agent("test", deps_type=str)

    @shop.tool
    def track(ctx: RunContext[str], order_id: str) -> str:
        """Track an order."""
        return f"{order_id} shipped"

    def _ask(question):
        return shop.run_sync(question).output

    def answer(question: str) -> str:
        return _ask(question)
'''
AGENTS_SDK = '''
    from agents import Agent, RunContextWrapper, Runner, function_tool

    @function_tool(name_override="track")
    async def find(wrapper: RunContextWrapper[dict], order_id: str) -> str:
        """Track an order."""
        return f"{order_id} shipped"

    shop = Agent(name="shop", tools=[find])

    async def answer(question: str) -> str:
        return (await Runner.run(shop, question)).final_output
'''
TYPE_CHECKING_ONLY = '''
    from __future__ import annotations
    from typing import TYPE_CHECKING

    if TYPE_CHECKING:
        from pydantic_ai import RunContext

    def track(ctx: RunContext[str], order_id: str, tool_context) -> str:
        """Track an order."""
        return f"{order_id} shipped"
'''
OWN_LOOP = '''
    def track(order_id: str) -> str:
        """Track an order."""
        return f"{order_id} shipped"

    def _step(client, messages):
        return client.chat.completions.create(model="any", messages=messages, tools=[])

    def answer(question: str, client=None) -> str:
        return _step(client, [question])
'''


@pytest.mark.parametrize(
    ("library", "code", "source"),
    [
        ("langchain", LANGCHAIN, "tools.py"),
        ("langgraph", LANGCHAIN_BARE, "tools.py"),
        ("langchain", LANGCHAIN_CLASS, "tools.py"),
        ("pydantic_ai", PYDANTIC_AI, "tools.py"),
        ("pydantic_ai", PYDANTIC_AI, "tools.py:shop"),
        ("agents", AGENTS_SDK, "tools.py"),
        ("agents", AGENTS_SDK, "tools.py:shop"),
        ("json", TYPE_CHECKING_ONLY, "tools.py"),
        ("json", OWN_LOOP, "tools.py"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_injected_parameters_and_the_entry_point_are_left_out(tmp_path, library, code, source):
    pytest.importorskip(library)
    suite = load_suite(with_code(tmp_path, code, tools=source))
    (tool,) = suite.setup.tools
    assert (tool.name, tool.description, suite.warnings) == ("track", "Track an order.", [])
    assert (list(tool.parameters["properties"]), tool.parameters["required"]) == (["order_id"], ["order_id"])
    assert call_all(suite, ("track", {"order_id": "A1"}))[0].text == "A1 shipped"
    assert list(suite.functions) == ["track"]


def test_tools_that_only_resemble_an_agent_or_a_context_stay(tmp_path):
    code = """
        from pydantic import BaseModel
        class Context(BaseModel):
            note: str
        class Agent: ...
        agents = [Agent()]
        def get_agent(context: Context, config: dict) -> int:
            return len(agents)
        def stock(model: str) -> dict:
            return {"tools": ["saw"]}
        def summarise(text: str) -> str:
            return client.chat.completions.create(model="any", messages=[text])
        def research(topic: str) -> str:
            return client.chat.completions.create(model="any", messages=[topic], tools=[])
        _TOOLS = [get_agent, stock, summarise, research]
    """
    tools = load_suite(with_code(tmp_path, code)).setup.tools
    assert [tool.name for tool in tools] == ["get_agent", "stock", "summarise", "research"]
    assert list(tools[0].parameters["properties"]) == ["context", "config"]


def test_a_tool_that_needs_its_frameworks_context_says_so(tmp_path):
    code = "def whoami(tool_context) -> str:\n    return tool_context.state['user']"
    (result,) = call_all(load_suite(with_code(tmp_path, code)), ("whoami", {}))
    assert result.status == "error"
    assert "needs its framework to supply tool_context" in result.text


@pytest.mark.parametrize(
    "source", ["app.py", "app.py:TOOLS", "app.py:BY_NAME", "app.py:orders", "PACKAGE.orders", "PACKAGE"]
)
def test_a_list_or_a_module_as_the_source(tmp_path, source):
    package = f"shop_{tmp_path.name}"
    (tmp_path / package).mkdir()
    files = {
        f"{package}/__init__.py": "from os.path import join\nfrom .orders import track",
        f"{package}/orders.py": "def track(order_id: str) -> str:\n    return 'shipped'",
        "app.py": f"from {package} import orders\nTOOLS = [orders.track]\nBY_NAME = dict(track=TOOLS[0])",
    }
    tools = source.replace("PACKAGE", package)
    suite = load_suite(write_suite(tmp_path, "execute: all", tools=tools, files=files))
    assert [tool.name for tool in suite.setup.tools] == ["track"]
    assert call_all(suite, ("track", {"order_id": "A1"}))[0].text == "shipped"


def test_a_name_that_holds_no_tools_is_refused(tmp_path):
    assert "did you mean 'TOOLS'" in mistakes(with_code(tmp_path, "TOOLS = []", tools="tools.py:TOOL"))[0]
    assert "no public function" in mistakes(with_code(tmp_path, "TOOLS = []", tools="tools.py:TOOLS"))[1]


def test_init_names_the_entry_point_in_the_command_to_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(with_code(tmp_path, OWN_LOOP))
    assert main(["init", "tools"]) == 0
    assert "Left out, as the agent's own code: answer." in capsys.readouterr().out
    assert 'tools: "../tools.py"' in Path("evals/suite.yaml").read_text()
    assert main(["init", "tools.py", "--out", "other"]) == 0
    assert "--agent tools.py:answer" in capsys.readouterr().out


def test_an_agents_helpers_are_no_tools_and_naming_one_says_why(tmp_path):
    more = """
    def cancel(order_id: str) -> str: ...
    def dispatch(name: str, arguments: dict) -> str:
        return cancel(**arguments) if name == "cancel" else TOOLS[name](**arguments)
    TOOLS = {"track": track}
    """
    assert list(load_suite(with_code(tmp_path, OWN_LOOP + more)).functions) == ["track", "cancel"]
    (found,) = mistakes(with_code(tmp_path, OWN_LOOP + more, "execute: [dispatch]"))
    assert "it was taken for the agent's own code" in found


def test_an_agents_file_adds_the_tools_that_it_imports_under_the_names_that_it_gives(tmp_path):
    files = {
        "tools.py": OWN_LOOP + "\n    import more\n    TOOLS = {'track': track, 'cancel': more.do_cancel}",
        "more.py": "def do_cancel(order_id): ...",
    }
    assert list(load_suite(write_suite(tmp_path, tools="tools.py", files=files)).functions) == [
        "track",
        "cancel",
    ]


TRACK = """
    def track(order_id: str) -> str: ...
    def tidy(text: str) -> str: ...
"""


@pytest.mark.parametrize(
    ("more", "names"),
    [
        ("TOOLS = [track]", ["track"]),
        ("WRITE_TOOLS = [track]", ["track", "tidy"]),
        ("CONFIG = dict(tools=[track])\n    def chat(text: str): return ask(text, CONFIG)", ["track"]),
        (
            "def chat(text: str):\n        from x import make_agent\n        make_agent('m', [track])",
            ["track"],
        ),
    ],
)
def test_functions_outside_the_list_of_tools_are_no_tools(tmp_path, more, names):
    assert list(load_suite(with_code(tmp_path, f"{TRACK}    {more}")).functions) == names


def test_a_tool_object_made_inside_the_list_is_kept(tmp_path):
    code = LANGCHAIN_CLASS.replace(
        "tracker = Track()", "def hold(id: str): ...\n    SHOP_TOOLS = [hold, Track()]"
    )
    assert list(load_suite(with_code(tmp_path, code)).functions) == ["hold", "track"]


@pytest.mark.parametrize(
    ("wrapping", "name"),
    [("prefixed('shop')", "shop_track"), ("renamed({'find': 'track'}).prefixed('a')", "a_find")],
)
def test_a_wrapped_toolset_goes_by_the_names_that_the_model_sees(tmp_path, wrapping, name):
    code = f"""{TRACK}
    from pydantic_ai import Agent, FunctionToolset
    shop = Agent("test", toolsets=[FunctionToolset([track]).{wrapping}])
    def answer(question: str): return shop.run_sync(question)
    """
    assert list(load_suite(with_code(tmp_path, code)).functions) == [name]
