import json

import pytest

from evalkit.cli import main
from tests.support.routing import TOOLS

CASES = {
    "first": ("cancel", ["cancel_loan"]),
    "two": ("cancel my loan", ["loan_status", "cancel_loan"]),
    "last": ("\x1b[31m thrillers", ["call_librarian"]),
    "none": ("hello", []),
}


@pytest.fixture
def route(tmp_path, capsys):
    def run(*flags, cases=CASES):
        rows = [
            {"id": key, "input": {"user_message": text}, "expected_tool_calls": [{"name": n} for n in names]}
            for key, (text, names) in cases.items()
        ]
        tools = [{"name": tool.name, "description": tool.description} for tool in TOOLS]
        (tmp_path / "cases.json").write_text(json.dumps(rows))
        (tmp_path / "tools.json").write_text(json.dumps(tools))
        policy = "policy: {cancel_loan: {roles: [staff]}}"
        (tmp_path / "suite.yaml").write_text(f"tools: tools.json\ncases: cases.json\n{policy}")
        return main(["route", "--suite", str(tmp_path), "--shortlist", "bm25", *flags]), capsys.readouterr()

    return run


def test_recall_precision_the_k_needed_and_the_misses(route):
    status, printed = route("--top-k", "1", "--target", "0.6", "--json")
    result = json.loads(printed.out)
    assert (status, result["cases"], result["k_needed"]) == (0, 3, 2)
    assert (result["recall"], result["precision"]) == pytest.approx((1.5 / 3, 2 / 3))
    misses = [(miss["case_id"], miss["tool"], miss["rank"]) for miss in result["misses"]]
    assert misses == [("two", "loan_status", 2), ("last", "call_librarian", 6)]


def test_no_k_brings_back_what_a_filter_removed(route):
    result = json.loads(route("--filter", "role", "--json")[1].out)
    assert result["k_needed"] is None
    assert result["misses"][0]["cause"] == "removed by the role filter"


def test_the_report_shows_requests_as_text(route):
    out = route("--top-k", "1")[1].out
    assert "recall at 1" in out
    assert "\\x1b[31m thrillers" in out


def test_cases_that_expect_no_call_leave_nothing_to_measure(route):
    status, printed = route(cases={"none": CASES["none"]})
    assert (status, printed.out) == (2, "")
    assert "no case expects a tool call" in printed.err


@pytest.mark.parametrize("flags", [("--top-k", "0"), ("--target", "95"), ("--filter", "rank")])
def test_bad_flags_are_refused(route, flags):
    with pytest.raises(SystemExit, match="2"):
        route(*flags)


def test_tools_in_a_file_that_makes_a_client_are_measured_with_no_key(shop):
    with (shop.suite / "tools.py").open("a") as file:
        file.write("import openai\nclient = openai.OpenAI()\n")
    assert shop("route", "--suite", shop.suite, "--shortlist", "bm25") == 0
