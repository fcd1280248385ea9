import io
import subprocess
import sys

import pytest
from rich.console import Console

import evalkit
from evalkit.analysis.summary import Summary
from evalkit.records import Call, Decision, Narrowing, Result, Step, Usage
from evalkit.reports.blocks import Link, Links, Table
from evalkit.reports.terminal import print_results, print_totals, show
from evalkit.reports.words import percent
from tests.support.scored import scored, suite, write_run


def printed(print_to, **options):
    console = Console(file=io.StringIO(), soft_wrap=True, color_system=None, **options)
    print_to(console)
    return console.file.getvalue()


def summary(turns):
    """With single spaces, so that a test does not depend on column widths."""
    return " ".join(printed(lambda to: print_totals(Summary(turns), "run", to)).split())


def test_stages_show_passed_over_judged_with_skips_and_errors_apart():
    text = summary([*suite(4, [0]), scored("s", skip=["selection"]), scored("e", error=True)])
    assert "2 selection 3/4 75% 1 1 1 1" in text
    assert "whole turn 4/5 80% 1 1 0 1" in text
    assert "1 selection wrong_tool c0" in text
    assert "Errors, left out of every rate: 1 turn. First, e: the provider answered 503" in text


def test_latency_and_tokens_include_the_router():
    text = summary(suite(2, confidence=0.9))
    assert "150 a turn (140 in, 10 out), 40 of them for routing" in text
    assert "1.00 s a turn" in text


@pytest.mark.parametrize(
    ("votes", "remark"),
    [
        (lambda n: "ccc", True),
        (lambda n: "iic" if n % 2 else "cci", True),
        (lambda n: "iic" if n < 10 else "cci", False),
    ],
)
def test_a_judge_that_is_no_better_than_chance_is_called_that(votes, remark):
    text = summary([scored(f"c{n}", "selection" if n < 10 else None, votes=votes(n)) for n in range(30)])
    assert "agrees with the label checks on" in text
    assert ("no better than chance" in text) == remark


@pytest.mark.parametrize(
    ("confidences", "share", "remark"),
    [
        ([0.9, 0.8], "0/2 (0%)", "never fired"),
        ([0.1, 0.2], "2/2 (100%)", "always fired"),
        ([0.1, 0.9], "1/2 (50%)", ""),
    ],
)
def test_the_share_that_fell_back_and_a_gate_that_does_nothing(confidences, share, remark):
    text = summary([scored(confidence=confidence, threshold=0.7) for confidence in confidences])
    assert f"fell back {share} of steps" in text
    assert f"The gate {remark}" in text if remark else "The gate" not in text


@pytest.mark.parametrize(
    ("missed", "misused", "advice"),
    [(6, 2, "Routing needs"), (1, 6, "among the offered tools needs"), (6, 5, None), (2, 0, None)],
)
def test_a_narrowed_run_says_where_the_work_is_only_when_that_is_clear(missed, misused, advice):
    steps = [Step(narrowings=[Narrowing(by="bm25", cause="not_routed", kept=["search"])])]
    failures = [*["discovery"] * missed, *["selection"] * misused, None, None]
    text = summary([scored(fail=stage, steps=steps) for stage in failures])
    assert f"chosen 2/{misused + 2} " in text
    assert f"{advice} the work" in text if advice else "the work" not in text


def test_doubts_are_counted_by_stage_and_check_with_the_ways_to_settle_them():
    text = summary([scored("a", doubt=True), scored("b", "selection", doubt=True), scored("c")])
    assert "2 of 3 turns passed" in text
    assert "2 grounding unsupported_value a" in text
    assert "Doubted: 2 turns, of which 1 passed" in text
    assert all(way in text for way in ("--judge", "a label", "`ignore`", "--scoring", "--strict"))
    assert "oubt" not in summary([scored(doubt=True, votes="ccc", decides=True)])


def test_a_label_that_could_not_be_checked_is_counted_and_explained():
    text = summary([scored("a"), scored("b", unchecked=True)])
    assert "1 of 1 judged turn passed" in text
    assert "could not be checked: 1 turn. First, b: reply_contains cannot be checked: no reply" in text


@pytest.mark.parametrize("decides", [False, True])
def test_it_says_when_the_votes_were_annotations_alone(decides):
    text = summary([scored(votes="ffc", decides=decides)])
    assert ("annotations alone" in text) != decides
    assert ("1 grounding contradicted" in text) == decides


def test_a_log_whose_judging_stopped_says_how_to_go_on(tmp_path):
    run = write_run(tmp_path / "log", [scored("a", votes="ccc"), scored("b")], {"judge_model": "m"})
    assert "yet to vote on 1 turn; `evalkit score" in printed(lambda to: print_results([run], to=to))


@pytest.mark.parametrize(
    ("environment", "is_terminal", "hyperlinks"),
    [
        ({"TERM_PROGRAM": "vscode"}, True, True),
        ({"TERM_PROGRAM": "vscode"}, False, False),
        ({"TERM_PROGRAM": "vscode", "TMUX": "1"}, True, False),
        ({"TERM_PROGRAM": "Apple_Terminal"}, True, False),
        ({"FORCE_HYPERLINK": "1"}, True, True),
    ],
)
def test_addresses_become_hyperlinks_only_where_they_can_be_followed(
    monkeypatch, environment, is_terminal, hyperlinks
):
    monkeypatch.setattr("os.environ", {"TERM": "xterm", **environment})
    console = Console(file=io.StringIO(), force_terminal=is_terminal, color_system="standard", width=80)
    show(
        [Links("Phoenix", [Link("failed", "http://localhost/a"), Link("worse", "http://localhost/b")])],
        console,
    )
    text = console.file.getvalue()
    assert (";http://localhost/b\x1b\\" in text) == hyperlinks
    assert ("Phoenix, failed: http://localhost/a" in text) != hyperlinks
    assert text.count("\n") == 1


def test_placeholders_pins_and_a_router_that_was_told_the_goal():
    call = Call(name="refund", result=Result(source="placeholder"))
    step = Step(calls=[call], decision=Decision(router="evidence", choice="refund", pin="constrained"))
    text = summary([scored(steps=[step], signals=["empty_reply", "handoff"])])
    for words in ("1 call got a placeholder", "1 by constraining", "told the goal", "1 empty", "person: 1"):
        assert words in text


def test_it_fits_80_columns_and_users_text_is_never_obeyed(tmp_path):
    name = "[red]x[/red]\x1b[2J\ud800"
    turns = [scored(name, "selection", votes="cci", confidence=0.9, threshold=0.7), scored(error=True)]
    run = write_run(tmp_path / "gated", turns, case_ids=list("abc"))
    text = printed(lambda to: print_results([run], to=to), width=80, force_terminal=True)
    assert max(map(len, text.splitlines())) <= 80
    assert "[red]x[/red]\\x1b[2J\\ud800" in text
    assert "incomplete: 1 turn did not run" in text


def test_links_never_wrap_and_a_squeezed_column_goes_below():
    url, blocks = "http://localhost:6006/" + "x" * 200, [Table([["a" * 60, "word " * 30]])]
    lines = printed(
        lambda to: show([Link("Failed", url), *blocks], to), width=70, force_terminal=True
    ).splitlines()
    assert lines[0] == f"Failed: {url}"
    assert len(lines) == 5
    assert max(map(len, lines[1:])) <= 70


def test_a_rate_short_of_perfect_never_reads_as_perfect():
    assert [percent(share) for share in (1, 0.99999, 0.00001, 0, 0.755)] == [
        "100%",
        ">99.9%",
        "<0.1%",
        "0%",
        "75.5%",
    ]


@pytest.mark.parametrize(
    ("modules", "heavy"),
    [
        ("reports.terminal cli.ci_flags cli.inspect cli.audit", "numpy pandas openai httpx genai_prices"),
        ("cli.compare cli.calibrate cli.report", "pandas scipy openai phoenix genai_prices"),
    ],
)
def test_commands_start_without_heavy_libraries(modules, heavy):
    imports = ", ".join(f"evalkit.{module}" for module in modules.split())
    code = f"import sys, {imports}; print(*sys.modules.keys() & {heavy.split()})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_a_conversation_counts_once_and_its_first_failing_turn_is_named(tmp_path, capsys):
    def conversation(name, *failures, ended=True):
        return [
            scored(
                name,
                stage,
                index=index,
                session_id=name,
                continues=index + 1 < len(failures) or not ended,
                simulator=Usage(requests=1, prompt_tokens=1000),
            )
            for index, stage in enumerate(failures)
        ]

    turns = [
        scored("lone"),
        *conversation("good", None, None, None),
        *conversation("book_leave", None, "arguments", "selection"),
        *conversation("cut_short", None, ended=False),
    ]
    run = write_run(tmp_path / "run", turns, case_ids=["lone", "good", "book_leave", "cut_short"])
    evalkit.show(run)
    out = " ".join(capsys.readouterr().out.split())
    assert "2 of 3 cases passed" in out and "1 case did not finish" in out
    assert "book_leave turn 1 arguments wrong_value" in out
    assert "110 a turn" in out and "7,000 tokens in 7 requests for the simulated user" in out
