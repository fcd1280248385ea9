"""Other projects' traces and bodies. The expected turns are model-labelled, from reading the files."""

from pathlib import Path

import pytest

from evalkit.logs import read_log

TRACES = Path(__file__).parents[3] / "shared" / "data" / "traces"
pytestmark = pytest.mark.skipif(not TRACES.is_dir(), reason="the public traces are not in ../shared/data")
EXPECTED = {  # the calls of each turn, and the start of the first turn's reply
    "helm": (["helm_list_releases"], "There are two Helm releases installed"),
    "tempo_export_with_batches": (["helm_list_releases"], "There are two Helm releases currently"),
    "anthropic_parallel_tools": ([" ".join(["retrieve_entity_info"] * 4)], "Based on the retrieved"),
    "anthropic_tool_with_thinking": (["get_user_country"], "Based on the information"),
    "openai_chat_tools": (["get_user_country"], '{"city"'),
    "openai_responses_reasoning_tools": (["update_plan"], "Softly old fountains"),
    "openai_responses_retry": (["get_location get_location"], "It seems"),
    "adk_live_spans": (["calculator"], "15 multiplied by 37 is 555."),
    "autogen_live_spans": (["calculate"], None),
    "claude_live_spans": (["Agent Agent Agent", "Bash", "Bash", "Bash"], "New York is 89"),
    "openai_agents_genai_live_spans": (
        [
            "ask_research_specialist ask_math_specialist",
            "lookup_stock_price",
            "multiply_numbers multiply_numbers",
        ],
        "The current stock price",
    ),
    "openai_agents_openinference_live_spans": (
        ["ask_math_specialist", "multiply_numbers divide_numbers divide_numbers"],
        "The result of",
    ),
    "pydantic_ai_live_spans": (["get_weather"], "The current weather in Seattle"),
    "smolagents_live_spans": (["web_search"], "The population of Tokyo"),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_turns(name):
    turns = [turn for turn, _ in read_log(TRACES.glob(f"*/{name}.json*"))]
    calls, reply = EXPECTED[name]
    assert [" ".join(call.name for call in turn.calls) for turn in turns] == calls
    if reply is None:
        assert (turns[0].reply, turns[0].calls[-1].result) == (None, None)
    else:
        assert turns[0].reply.startswith(reply)
        assert all(call.arguments is not None and call.result.text for turn in turns for call in turn.calls)
