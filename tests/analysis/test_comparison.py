import pytest

from evalkit import compare, to_frame
from evalkit.records import BadInputError, ExpectedCall, Narrowing, Setup, Step, Tool
from tests.support.scored import scored, suite, write_run


@pytest.fixture
def compared(tmp_path):
    def build(a, b, provenance=({}, {})):
        return compare(
            write_run(tmp_path / "a", a, provenance[0]), write_run(tmp_path / "b", b, provenance[1])
        )

    return build


@pytest.mark.parametrize("repetitions", [1, 10])
def test_four_cases_of_a_hundred_are_noise_however_often_repeated(compared, repetitions):
    found = compared(suite(100, range(4), repetitions=repetitions), suite(100, repetitions=repetitions))
    passed = found.metrics["passed"]
    assert (passed.delta, passed.verdict) == (pytest.approx(0.04), "within_noise")
    assert passed.low < 0 < passed.high


def test_a_real_gain_is_better_and_the_reverse_is_worse(compared):
    found = compared(suite(100, range(15)), suite(100))
    assert found.metrics["passed"].verdict == found.metrics["selection"].verdict == "better"
    assert found.metrics["grounding"].verdict == "within_noise"
    assert compare(found.b.run, found.a.run).metrics["passed"].verdict == "worse"
    assert "first_tool" not in found.metrics
    assert found.data()["first_tool"]["verdict"] is None


def test_fewer_unfinished_replies_are_better_and_a_step_limit_is_one(compared):
    before = suite(10, signals=["unfinished_reply"]) + suite(20, ending="step_limit", reply=None)[10:]
    found = compared(before, suite(20)).metrics["unfinished_replies"]
    assert (found.a, found.verdict) == (1, "better")


def test_making_no_calls_does_not_improve_the_arguments(compared):
    before = suite(40, range(20), stage="arguments")
    after = suite(20, range(20), skip=["arguments"], steps=[]) + suite(40)[20:]
    found = compared(before, after).metrics["arguments"]
    assert (found.delta, found.cases, found.judged_a, found.judged_b) == (0, 20, 40, 20)


@pytest.mark.parametrize("stage", ["selection", "arguments", "admission", "execution"])
def test_violations_count_on_cases_where_the_other_run_did_nothing_to_judge(compared, stage):
    idle = suite(60, skip=[stage], steps=[])
    before = suite(20, range(4), stage=stage) + idle[20:]
    after = suite(20, range(4), stage=stage) + suite(30, range(30), stage=stage)[20:] + idle[30:]
    comparison = compared(before, after)
    found = comparison.metrics[stage]
    assert (found.cases, found.judged_a, found.judged_b, found.verdict) == (60, 20, 30, "worse")
    assert comparison.data()["failures"][stage] == (4, 14)
    assert comparison.data()["a"]["own"][stage] == 0.8


def test_a_forbidden_call_counts_even_where_the_other_run_failed_earlier(compared):
    before = suite(10, range(10), skip=["admission"], steps=[])
    assert compared(before, suite(10, range(10), stage="admission")).metrics["admission"].verdict == "worse"


def test_what_was_never_judged_or_not_observed_is_no_success(compared):
    unobserved = suite(10, skip=["execution", "admission"])
    found = compared(suite(10, range(10), stage="execution", skip=["admission"]), unobserved)
    assert not {"execution", "admission"} & found.metrics.keys()


def test_errors_are_counted_and_in_no_rate(compared):
    found = compared(suite(20), suite(12, error=True) + suite(20)[12:])
    assert (found.metrics["passed"].b, found.metrics["passed"].cases, found.b.errors) == (1, 8, 12)
    assert found.changes == []


def test_unequal_repetitions_are_tested_on_as_many_as_both_have(compared):
    flaky = [
        scored(f"c{n}", "selection" if k == 3 else None, repetition=k) for n in range(20) for k in (1, 2, 3)
    ]
    found = compared(flaky, suite(20))
    assert found.metrics["passed"].delta == pytest.approx(1 / 3)
    assert found.metrics["passed"].verdict == "within_noise"
    assert (len(found.flaky[0]), found.flaky[1]) == (20, [])


@pytest.mark.parametrize(("seconds", "verdict"), [(1.05, "within_noise"), (1.5, "worse"), (0.5, "better")])
def test_latency_must_move_by_more_than_load_would_move_it(compared, seconds, verdict):
    assert compared(suite(30), suite(30, seconds=seconds)).metrics["latency"].verdict == verdict


def test_abstention_counts_only_cases_that_should_ask_refuse_or_stop(compared):
    def run(failed):
        return [scored("ask", failed, labels={"expected_action": "clarify"}), scored("call")]

    found = compared(run("grounding"), run(None)).metrics["abstention"]
    assert (found.a, found.b, found.cases) == (0, 1, 1)


def test_changed_cases_name_the_stage_each_moved_to(compared):
    before = [scored("lost"), scored("moved", "selection"), scored("won", "arguments"), scored("same")]
    after = [scored("lost", "grounding"), scored("moved", "arguments"), scored("won"), scored("same")]
    assert [(change.case_id, change.delta, change.b) for change in compared(before, after).changes] == [
        ("lost", -1, {"grounding": 1}),
        ("won", 1, {"pass": 1}),
        ("moved", 0, {"arguments": 1}),
    ]


@pytest.mark.parametrize(("failing", "carrier"), [(range(0, 40, 4), "tag0"), (range(10), None)])
def test_a_tag_that_carries_the_whole_gain_is_named(compared, failing, carrier):
    def run(failing):
        return [
            scored(f"c{n}", "selection" if n in failing else None, labels={"tags": ["all", f"tag{n % 4}"]})
            for n in range(40)
        ]

    assert compared(run(failing), run([])).data()["carrying_tag"] == carrier


def test_runs_are_compared_on_the_cases_and_labels_that_they_share(compared):
    relabelled = scored("c1", labels={"expected_tool_call": ExpectedCall(name="search")})
    described = scored("c2", labels={"description": "new words", "tags": ["new"]})
    found = compared(
        suite(4), [scored("c0"), relabelled, described, scored("new")], ({}, {"model": "m"})
    ).pairing
    assert (found.shared, found.only_a, found.only_b, found.relabelled) == (
        ["c0", "c2"],
        ["c3"],
        ["new"],
        ["c1"],
    )
    assert found.provenance["model"] == ("", "m")


def test_settings_that_can_move_a_metric_are_listed_when_they_differ(tmp_path):
    a = write_run(tmp_path / "a", suite(1), settings={"temperature": 0, "phoenix": True})
    b = write_run(tmp_path / "b", suite(1), settings={"temperature": 1, "routing": {"top_k": 5}})
    assert compare(a, b).pairing.provenance == {
        "variant": ("a", "b"),
        "temperature": (0, 1),
        "top_k": (None, 5),
    }


def test_a_change_in_what_the_model_was_given_is_listed(compared):
    def run(prompt, *tools, **turn):
        return suite(
            2, setup=Setup(system_prompt="You work in a shop that sells toys. " + prompt, tools=tools), **turn
        )

    get, search = Tool(name="get_order"), Tool(name="search")
    after = run("Never refund.", get.but(description="New."), Tool(name="refund"))
    differing = compared(run("Be kind.", get, search), after).pairing.provenance
    assert differing["prompt"] == ("…sells toys. Be kind.", "…sells toys. Never refund.")
    assert differing["tools"] == ("2 in all", "added refund; removed search; changed get_order")


def test_a_tool_that_an_agent_stops_offering_is_listed(compared):
    def offering(*names):
        return suite(2, steps=[Step(narrowings=[Narrowing(by="the agent", cause="not_offered", kept=names)])])

    assert compared(suite(2), offering("search")).pairing.provenance["tools"][1] == "removed get_order"


def test_a_prompt_that_depends_on_the_case_alone_is_no_difference(compared):
    def run():
        return [scored(f"c{n}", setup=Setup(system_prompt=f"Customer {n}")) for n in range(3)]

    assert "prompt" not in compared(run(), run()[::-1]).pairing.provenance


def test_a_change_names_the_turn_and_repetitions_that_changed(compared):
    def chat(*failing):
        return [
            scored("chat", "grounding" if (index, k) in failing else None, index=index, repetition=k)
            for index in range(4)
            for k in (1, 2)
        ]

    [change] = compared(chat((0, 1), (0, 2)), chat((0, 1), (0, 2), (2, 2))).changes
    assert (change.turn, change.repetitions) == (2, (1, 2))


def test_a_profile_may_rename_the_tools_in_the_labels(compared):
    renamed = suite(3, labels={"expected_tool_call": ExpectedCall(name="find_order")})
    profiles = {"cases_hash": "h"}, {"cases_hash": "h", "profile": "terse"}
    assert len(compared(suite(3), renamed, profiles).pairing.shared) == 3


def test_runs_with_no_case_in_common_are_refused(compared):
    with pytest.raises(BadInputError, match="share no case"):
        compared([scored("x")], [scored("y")])


def test_the_turns_of_a_logged_conversation_are_one_case(compared):
    def run(failed):
        return [scored("chat", failed, index=index) for index in range(30)]

    found = compared(run("grounding"), run(None))
    assert (found.metrics["passed"].cases, found.metrics["passed"].verdict) == (1, "within_noise")
    assert found.pass_hat_k == ([0], [1])


def test_a_data_frame_has_doubts_and_unchecked_labels(tmp_path):
    frame = to_frame(write_run(tmp_path / "run", [scored("a", doubt=True), scored("b", unchecked=True)]))
    assert frame[["doubted", "doubts", "unchecked"]].to_numpy().tolist() == [
        [["grounding"], ["unsupported_value"], []],
        [[], [], ["grounding"]],
    ]


def test_data_frames(compared):
    found = compared(suite(3, [0]), [*suite(2), scored("c2", error=True)])
    frame = to_frame(found.a.run, found.b.run)
    assert frame.groupby("run")["passed"].mean().to_dict() == {"a": pytest.approx(2 / 3), "b": 1}
    assert frame.loc[0, ["failed_stage", "expected_tool", "chosen_tool"]].tolist() == [
        "selection",
        "get_order",
        "search",
    ]
    assert found.to_frame().loc["passed", "delta"] == 0.5
