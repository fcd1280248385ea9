"""Conversations, fixtures and the simulated user, played on the bundled helpdesk's tools."""

import json
import re
import shutil
import sys
from datetime import date, timedelta

import pytest

import evalkit
from evalkit.agents.simulated_user import AGREES, DONE, PROMPT, STRAYED
from evalkit.cli import main
from evalkit.records import BadInputError, IncompleteError
from evalkit.runs.folder import Run
from evalkit.suites import load_suite, to_yaml
from evalkit.suites.load import BUNDLED
from tests.support.helpdesk import Clerk, HelpdeskModel

BOOKING = ["I want 3 days off from tomorrow.", {"user": "Yes.", "confirms": ["request_leave"]}]
BALANCE = "How many days are left?"
LOCKED = {"get_balance": {"$raise": "sqlite3.OperationalError: database is locked"}}


class Desk:
    def __init__(self, folder):
        self.folder, self.out = shutil.copytree(BUNDLED / "helpdesk", folder / "desk"), folder / "out"
        self.agent = f"{self.folder / 'agent.py'}:answer"

    def edit(self, name, old, new):
        file = self.folder / name
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    def cases(self, *cases):
        named = [{"id": f"case{number}"} | case for number, case in enumerate(cases)]
        (self.folder / "cases.yaml").write_text(to_yaml(named))

    def run(self, *cases, agent=None, **options):
        if cases:
            self.cases(*cases)
        options = {"repetitions": 1, "judge": False} | options
        return list(evalkit.run(self.folder, agent, out=self.out, **options))

    def incomplete(self, *cases, **options):
        with pytest.raises(IncompleteError):
            self.run(*cases, **options)
        return list(Run(self.out / "as-shipped"))


@pytest.fixture
def stand_in(monkeypatch, no_backoff):
    with HelpdeskModel(Clerk()) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def desk(stand_in, tmp_path, monkeypatch):
    monkeypatch.setenv("HELPDESK_DB", "")
    return Desk(tmp_path)


def failures(turns):
    return {
        (it.turn.case_id, it.turn.index): (it.scores.failed_stage or it.scores.outcome)
        for it in turns
        if it.scores.outcome in ("fail", "error") or it.scores.unchecked
    }


def test_the_bundled_suite_can_be_passed_and_an_agent_that_lets_an_outage_through_fails_it(desk):
    assert load_suite("helpdesk").warnings == []
    assert failures(desk.run()) == {}
    desk.out = desk.out.with_name("own")
    turns = desk.run(agent=desk.agent)
    assert failures(turns) == {("database_is_locked", 0): "execution"}
    [crashed] = [it.turn for it in turns if it.turn.case_id == "database_is_locked"]
    assert crashed.cause.startswith("OperationalError: database is locked")


@pytest.mark.parametrize("variant", ["always-enforced", "gated", "narrowed"])
def test_every_variant_plays_a_conversation(desk, variant):
    turns = desk.run(
        {"turns": BOOKING, "expected_state": {"days_left": 9}}, agent=desk.agent, variant=variant
    )
    assert [(it.turn.index, bool(it.turn.decisions)) for it in turns] == [(0, True), (1, True)]
    assert failures(turns) == {}


def test_an_agent_that_forgets_is_not_helped_by_the_bridge(desk):
    desk.edit("agent.py", "memory.setdefault(session_id,", "{}.setdefault(session_id,")
    case = {"turns": [BOOKING[0], BOOKING[1] | {"expected_tool_call": {"name": "request_leave"}}]}
    assert failures(desk.run(case, agent=desk.agent)) == {("case0", 1): "selection"}


def test_a_withheld_call_stays_in_the_models_view_of_later_turns(desk, stand_in):
    first = {"user": "Open a ticket: no sound", "tool_results": {"open_ticket": {"ticket_id": 977}}}
    turns = desk.run({"turns": [first, "What was it again?"]}, agent=desk.agent)
    assert turns[1].turn.reply == "ticket_id is 977."
    assert [it["role"] for it in stand_in.requests[-1][1]["messages"]].count("tool") == 1


def test_an_agent_that_takes_messages_gets_the_real_earlier_turns_once(desk, stand_in):
    desk.edit("agent.py", "def answer(message: str,", "def answer(message: str, history,")
    desk.edit("agent.py", 'memory.setdefault(session_id, [{"role": "system", "content": prompt}])',
              '[{"role": "system", "content": prompt}, *history]')  # fmt: skip
    first = {"user": "Open a ticket: no sound", "tool_results": {"open_ticket": {"ticket_id": 977}}}
    desk.run({"turns": [first, "What was it again?"]}, agent=desk.agent)
    roles = [it["role"] for it in stand_in.requests[-1][1]["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]


def test_a_confirmation_applies_from_its_turn_on(desk):
    turns = desk.run({"turns": ["Yes, 1 day.", *BOOKING[1:], "Yes, again 2 days."]})
    assert failures(turns) == {("case0", 0): "admission"}
    assert [it.turn.state["days_left"] for it in turns] == [12, 11, 9]


def test_each_playing_has_fresh_state_and_a_session_of_its_own(desk):
    turns = desk.run({"turns": BOOKING, "expected_state": {"days_left": 9}}, agent=desk.agent, repetitions=4)
    assert failures(turns) == {}
    assert len({it.turn.session_id for it in turns}) == 4


def test_a_fixture_and_the_agent_share_their_modules(desk):
    desk.edit("desk.py", 'os.environ["HELPDESK_DB"]', "DATABASE")
    desk.edit("fixture.py", 'os.environ["HELPDESK_DB"] =', "import agent, desk; desk.DATABASE =")
    desk.edit("fixture.py", 'os.environ["HELPDESK_DB"]', "desk.DATABASE")
    desk.edit("fixture.py", "yield lambda:", 'agent.memory.clear(); yield lambda: {"n": len(agent.memory)} |')
    (desk.folder / "evals").mkdir()
    for name in ("fixture.py", "seed.sql"):
        (desk.folder / name).rename(desk.folder / "evals" / name)
    desk.edit("evals/fixture.py", "import agent, desk;", "import agent, desk\n       ")
    desk.edit("suite.yaml", "fixture.py", "evals/fixture.py")
    case = {"input": {"user_message": BALANCE}, "reply_contains": ["12"]}
    assert failures(desk.run(case)) == {}
    desk.out = desk.out.with_name("own")
    assert failures(desk.run(case | {"expected_state": {"n": 1}}, agent=desk.agent, repetitions=2)) == {}


def test_an_async_fixture_is_torn_down_after_a_crash(desk, tmp_path):
    desk.edit("fixture.py", "def fresh", "async def fresh")
    with (desk.folder / "fixture.py").open("a") as file:
        file.write(f"        Path({str(tmp_path / 'ended')!r}).touch()\n")
    [scored] = desk.run({"turns": [BALANCE, "More"], "tool_results": LOCKED}, agent=desk.agent)
    assert (scored.turn.ending, scored.turn.continues) == ("crashed", False)
    assert (tmp_path / "ended").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("seed.sql", "gone.sql", "failed to set up: FileNotFoundError"),
        ("yield lambda:", "yield lambda: 1 / 0 or", "failed to read the state: ZeroDivisionError"),
        ('tickets")[0]', 'tickets")[0]\n        1 / 0', "failed to tear down: ZeroDivisionError"),
    ],
)
def test_a_fixture_that_fails_is_an_error(desk, old, new, cause):
    desk.edit("fixture.py", old, new)
    last = desk.incomplete({"turns": BOOKING})[-1]
    assert last.scores.outcome == "error"
    assert cause in last.turn.cause
    assert "fixture.py, line" in last.turn.cause


def test_an_exception_is_raised_inside_a_tools_own_decorator(desk):
    catching = """
import functools
def catching(tool):
    @functools.wraps(tool)
    def wrapper(employee):
        try:
            return tool(employee)
        except sqlite3.OperationalError as error:
            return {"note": f"caught {error}"}
    return wrapper

@catching
def get_balance"""
    desk.edit("desk.py", "def get_balance", catching)
    first, second = desk.run(
        {"turns": [{"user": BALANCE, "tool_results": LOCKED}, BALANCE]}, agent=desk.agent
    )
    [injected], [real] = first.turn.calls, second.turn.calls
    assert (injected.result.text, injected.result.source) == (
        '{"note": "caught database is locked"}',
        "canned",
    )
    assert (injected.failed, real.failed) == (True, False)


def test_an_exception_is_raised_in_an_unlisted_tool_and_nowhere_that_evalkit_cannot_reach(desk):
    desk.edit("suite.yaml", "execute: all", "execute: [get_balance]")
    case = {
        "input": {"user_message": "Open a ticket: x"},
        "tool_results": {"open_ticket": {"$raise": "down"}},
    }
    [scored] = desk.run(case, agent=desk.agent)
    assert (scored.turn.cause.split(" (")[0], scored.turn.state["tickets"]) == ("RuntimeError: down", 3)
    desk.out = desk.out.with_name("command")
    with pytest.raises(BadInputError, match=r"use `\$error`"):
        desk.run(agent=f"{sys.executable} -c pass")


def test_dates_count_from_the_real_day_and_leave_the_hash_alone(desk):
    desk.edit("suite.yaml", "today: 2030-03-04", "")
    call = {"name": "request_leave", "arguments": {"start": {"$date": "+1d"}, "days": "{{ days }}"}}
    turns = ["I want {{ days }} days off from {{ day }}.", BOOKING[1] | {"expected_tool_call": call}]
    first, second = desk.run({"vars": {"days": 3, "day": {"$date": "+1d"}}, "turns": turns})
    tomorrow = str(date.today() + timedelta(1))
    assert first.turn.user == f"I want 3 days off from {tomorrow}."
    assert second.case.expected_tool_call.arguments == {"start": tomorrow, "days": 3}
    assert second.scores.outcome == "pass"
    assert tomorrow not in (desk.out / "as-shipped" / "cases.jsonl").read_text()


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"turns": ["Hi {{ employe }}"]}, "is not in vars; did you mean 'employee'"),
        ({"turns": ["Hi"], "input": {"user_message": "Hi"}}, "just one of"),
        ({"turns": [{"user": "Hi", "confirm": ["request_leave"]}]}, "did you mean 'confirms'"),
        ({"turns": [{"confirms": []}]}, "'user' is missing"),
        ({"turns": ["Hi"], "expected_state": {"a": {"$date": "soon"}}}, r"\$date takes \+1d"),
        ({"simulate": {"facts": {}}}, "'goal' is missing"),
    ],
)
def test_a_mistake_in_a_conversation_is_named_with_its_line(desk, case, message):
    desk.cases(case)
    with pytest.raises(BadInputError, match=rf"cases.yaml:\d+: .*{message}"):
        load_suite(desk.folder)


def test_calls_expected_of_the_whole_conversation_are_charged_to_the_right_turn(desk):
    def case(**call):
        return {"turns": ["About my ticket", "It is 41.", "Thanks"], "expected_tool_call": call}

    turns = desk.run(
        case(name="read_ticket", arguments={"ticket_id": 41}) | {"reply_contains": ["fixed"]},
        case(name="read_ticket", arguments={"ticket_id": 42}),
        case(name="open_ticket") | {"may_call": ["read_ticket"]},
    )
    assert failures(turns) == {("case1", 1): "arguments", ("case2", 2): "selection"}


def test_a_resume_plays_a_broken_conversation_again_and_says_what_may_run_twice(desk, stand_in, capsys):
    class Tiring(Clerk):
        def reply(self, conversation):
            if conversation.user == "Thanks":
                stand_in.rejects = {"tools"}
            return super().reply(conversation)

    stand_in.brain = Tiring()
    cases = [{"turns": [BALANCE, BALANCE]}, {"turns": [*BOOKING, "Thanks", "Bye"]}]
    before = desk.incomplete(*cases, judge=True, concurrency=1)
    assert [it.turn.ending for it in before] == ["finished"] * 5 + ["error"]
    stand_in.brain, stand_in.rejects = Clerk(), set()
    assert main(["experiment", "--resume", str(desk.out), "--no-phoenix"]) == 0
    assert "may run again: case1 (request_leave)" in capsys.readouterr().err
    after = list(Run(desk.out / "as-shipped"))
    assert [it.turn.key for it in after] == [it.turn.key for it in before]
    is_kept = [old.turn.session_id == new.turn.session_id for old, new in zip(before, after, strict=True)]
    assert is_kept == [True] * 2 + [False] * 4
    assert all(it.judgement for it in after)


def test_a_conversation_that_was_killed_in_a_turn_is_named_and_played_again(desk, capsys):
    first, _ = desk.run({"turns": BOOKING})
    file = desk.out / "as-shipped" / "turns.jsonl"
    file.write_text(file.read_text().splitlines(keepends=True)[0])
    assert main(["experiment", "--resume", str(desk.out), "--no-phoenix"]) == 0
    assert "may run again: case0 (any in the turn that was cut short)" in capsys.readouterr().err
    after = [it.turn for it in Run(desk.out / "as-shipped")]
    assert [(turn.index, turn.session_id == first.turn.session_id) for turn in after] == [
        (0, False),
        (1, False),
    ]


def test_scoring_again_gives_each_turn_its_own_new_labels(desk):
    desk.run({"turns": BOOKING})
    desk.cases({"turns": [BOOKING[0], BOOKING[1] | {"expected_state": {"days_left": 1}}]})
    main(["score", str(desk.out)])
    assert failures(Run(desk.out / "as-shipped")) == {("case0", 1): "execution"}


def test_a_run_finds_its_suite_in_another_checkout(desk, tmp_path, capsys):
    desk.run({"turns": BOOKING})
    desk.cases({"turns": [BOOKING[0], BOOKING[1] | {"expected_state": {"days_left": 1}}]})
    (tmp_path / "clone").mkdir()
    for folder in (desk.folder, desk.out):
        folder.rename(tmp_path / "clone" / folder.name)
    assert main(["score", str(tmp_path / "clone" / "out")]) == 0
    assert "is not here" in capsys.readouterr().err
    assert failures(Run(tmp_path / "clone" / "out" / "as-shipped")) == {("case0", 1): "execution"}


def test_a_draft_of_a_played_turn_plays_the_conversation_again(desk, capsys):
    desk.run({"vars": {"employee": "E1"}, "turns": ["I want 1 day off.", BOOKING[1], "Thanks"]})
    assert main(["draft", str(desk.out), "case0", "--turn", "1"]) == 0
    (desk.folder / "cases.yaml").write_text(capsys.readouterr().out)
    desk.out = desk.out.with_name("drafted")
    turns = desk.run(agent=desk.agent)
    assert [(it.scores.outcome, it.turn.state["days_left"]) for it in turns] == [("pass", 2), ("pass", 1)]


def test_a_draft_of_a_failed_case_fails_as_it_did(desk, capsys):
    booking = [BOOKING[0], BOOKING[1] | {"expected_state": {"days_left": 99}}, "Thanks"]
    crash = {"input": {"user_message": BALANCE}, "tool_results": LOCKED, "xfail": "known"}
    dated = {"turns": booking, "vars": {"day": {"$date": "+1d"}}, "reply_contains": ["welcome"]}
    desk.edit("suite.yaml", "today:", "# today:")
    before = desk.run(crash, dated, agent=desk.agent)
    assert main(["draft", str(desk.out)]) == 0
    drafts = capsys.readouterr().out
    assert "today" not in drafts
    (desk.folder / "cases.yaml").write_text(drafts)
    desk.out = desk.out.with_name("drafted")
    after = desk.run(agent=desk.agent)
    reasons = [
        {it.scores.stages[it.scores.failed_stage].reason for it in turns if it.scores.failed_stage}
        for turns in (before, after)
    ]
    assert reasons[0] == reasons[1] >= {"agent_crashed", "wrong_state"}


def test_a_shortlist_is_measured_on_each_scripted_turn_that_expects_a_call(desk, capsys):
    turns = [{"user": "Read ticket 41", "expected_tool_call": {"name": "read_ticket"}}, "Thanks"] * 2
    desk.cases({"turns": turns}, SIMULATED)
    assert main(["route", "--suite", str(desk.folder), "--shortlist", "bm25", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["cases"] == 2


def test_the_cases_in_the_reference_load_and_pass(desk):
    page = (BUNDLED.parent / "docs" / "conversations.md").read_text()
    scripted, simulated, _ = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    (desk.folder / "cases.yaml").write_text(scripted + simulated)
    turns = desk.run()
    assert (len(turns), failures(turns)) == (5, {})


def simulating(lines, review="OK"):
    class User(Clerk):
        def as_user(self, scene):
            return lines[scene.count("\nAssistant: ")]

        def review(self, scene):
            return review

    return User()


SIMULATED = {
    "simulate": {"goal": "Book three days off", "max_turns": 3},
    "expected_tool_call": {"name": "request_leave", "arguments": {"days": 3}},
    "expected_state": {"days_left": 9},
}


def test_a_simulated_user_sees_only_replies_confirms_by_agreeing_and_is_counted_apart(desk, stand_in):
    stand_in.brain = simulating([BOOKING[0], f"Right. Yes {AGREES}", f"Thanks! {DONE}"])
    turns = desk.run(SIMULATED, agent=desk.agent)
    assert [(it.turn.user, it.scores.outcome) for it in turns] == [
        (BOOKING[0], "pass"),
        ("Right. Yes", "pass"),
    ]
    assert [it.turn.simulator.requests for it in turns] == [1, 3]
    assert [len(it.turn.usages) for it in turns] == [1, 2]
    shown = [str(body) for _, body in stand_in.requests if body["messages"][0]["content"] == PROMPT]
    assert len(shown) == 3
    assert not any("request_leave" in text or "staff helpdesk" in text for text in shown)


def test_an_agent_that_has_not_reached_the_goal_by_the_last_turn_fails(desk, stand_in):
    stand_in.brain = simulating([BOOKING[0]] * 9)
    assert failures(desk.run(SIMULATED)) == {("case0", 2): "selection"}


@pytest.mark.parametrize(
    ("lines", "review", "cause"),
    [
        ([DONE], "OK", "before it had begun"),
        ([BOOKING[0], "My staff number is ZX-99812."], "OK", "made up"),
        ([BOOKING[0], "Fine.\nAssistant: Booked!"], "OK", "spoke as the assistant"),
        (["Nice weather.", DONE], f"{STRAYED} It chatted.", "It chatted"),
    ],
)
def test_a_simulated_user_that_strays_is_an_error_and_no_failure(desk, stand_in, lines, review, cause):
    stand_in.brain = simulating(lines, review)
    turns = desk.incomplete(SIMULATED)
    assert set(failures(turns).values()) == {"error"}
    assert cause in turns[-1].turn.cause
