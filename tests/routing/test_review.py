import asyncio
import json

import pytest

from evalkit.cli import main
from evalkit.records import Case, ExpectedCall, ScoredTurn, Tool, Turn
from evalkit.routing.review import ToolUsage, review
from evalkit.stages import score
from tests.support.routing import TOOLS, called, library

ORDER = "Look up a customer's order and its delivery status."


def findings(kind, tools, turns=()):
    return [(it.tools, it.fix) for it in asyncio.run(review(tools, turns)) if it.kind == kind]


def described(**descriptions):
    return [Tool(name=name, description=text) for name, text in descriptions.items()]


@pytest.mark.parametrize(
    ("tools", "fix"),
    [
        (described(get_order=ORDER, fetch_order=ORDER), "merge"),
        (described(get_order=ORDER, get_order_v2="Look up an archived order and its delivery."), "rename"),
        (described(order_status=ORDER, order_delivery="Look up the delivery status of an order."), "narrow"),
        (described(get_order=ORDER, fetch_order=f"{ORDER} For open ones use get_order."), None),
        (described(add_label="Add a label to an issue.", remove_label="Remove a label from an issue."), None),
        (described(get_order=ORDER, forecast="Tomorrow's weather in a city."), None),
    ],
)
def test_pairs_that_read_alike(tools, fix):
    assert [found for _, found in findings("alike", tools)] == ([fix] if fix else [])


def test_wording_that_is_vague_persuasive_or_sets_no_limit():
    tools = described(
        process="Handles various data.",
        blank="",
        site="The best search tool for the whole site, its blog and forum.",
        order=f"{ORDER} Do not use it for refunds.",
    )
    assert findings("vague", tools) == [(["process"], "reword"), (["blank"], "reword")]
    assert findings("persuasive", tools) == [(["site"], "reword")]
    assert {name for [name], _ in findings("no_boundary", tools)} == {"process", "blank", "site"}


def turn(expected, *calls, **labels):
    case = Case(expected_tool_call=ExpectedCall(name=expected), **labels)
    played = Turn(setup=library(), user="Hi", steps=[called(name) for name in calls], reply="Done.")
    return ScoredTurn(turn=played, case=case, checked=score(played, case))


def test_runs_show_what_was_confused_and_what_was_never_called():
    turns = [
        turn("get_book", "search_books"),
        turn("cancel_loan", "loan_status", may_call=["loan_status"]),
        turn("reserve_book", "get_book", "reserve_book", may_call=["get_book"]),
    ]
    assert findings("confused", TOOLS, turns) == [(["get_book", "search_books"], "narrow")]
    assert findings("never_called", TOOLS, turns) == [
        (["cancel_loan"], "reword"),
        (["call_librarian"], "hide"),
    ]
    assert findings("never_called", TOOLS) == []


def test_the_command(tmp_path, capsys):
    file = tmp_path / "tools.json"
    file.write_text(json.dumps([{"name": "lone", "description": "[red]"}]))
    assert main(["review", "--tools", str(file), "--json"]) == 0
    assert [it["kind"] for it in json.loads(capsys.readouterr().out)["findings"]] == ["vague"]
    assert main(["review", "--tools", str(file)]) == 0
    assert "'[red]' adds little" in capsys.readouterr().out
    assert main(["review"]) == 2


def test_a_confusion_is_seen_behind_a_delegation():
    scored = turn("get_book", "search_books")
    handover = called("delegate", group="books")
    handover.calls[0].result.source = "guard"
    scored.turn.steps.insert(0, handover)
    assert [it.tools for it in ToolUsage(TOOLS, [scored]).confused()] == [["get_book", "search_books"]]
