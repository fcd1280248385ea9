import pytest

from evalkit.runs.folder import Run, find_runs
from tests.support.shop import CASES, cancelled, write_shop


def test_a_provider_gets_every_case_three_times_and_json_is_alone_on_standard_output(shop, stand_in):
    assert shop("experiment", "--suite", shop.suite, "--variant", "all", "--no-phoenix", "--json") == 0
    assert len(shop.lines) == 27 and "about 127 model requests" in shop.stderr  # ten are the judge's exam
    assert {(line["case_id"], line["failed_stage"]) for line in shop.lines} == {
        ("where", None),
        ("cancel", None),
        ("tricky", "selection"),
    }
    assert len(cancelled(shop.suite)) == 9  # requests are shared; tool calls never are


def test_variants_share_identical_requests_and_each_reports_its_whole_cost(shop, stand_in):
    assert shop.experiment("--variant", "all", "--repetitions", 2, "--threshold", 0, "--trust-judge") == 0
    assert stand_in.count == 1 + 6 * (2 + 2 + 2 + 1)  # a probe; free steps, pinned steps, router, judge
    assert (
        shop.experiment("--variant", "gated", "--repetitions", 2, "--threshold", 0, out=shop.out / "alone")
        == 0
    )

    def costs(run):
        return {
            each.turn.key: [usage.tokens for usage in (*each.turn.usages, each.judgement.usage)]
            for each in Run(run)
        }

    assert costs(shop.out / "gated") == costs(shop.out / "alone" / "gated")


def test_concurrency_is_the_turns_in_flight(shop, stand_in):
    stand_in.latency = 0.05
    assert shop.experiment("--variant", "all", "--repetitions", 2, "--concurrency", 3) == 0
    assert stand_in.peak == 3


def test_no_key_reaches_a_run_folder_or_the_terminal(shop, stand_in):
    assert shop.experiment("--variant", "gated") == 0
    written = "".join(file.read_text() for file in shop.out.glob("*/*"))
    assert "A-1001" in written and stand_in.key not in written + shop.stdout + shop.stderr


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--model", "no-such-model"], "no model 'no-such-model'"),
        (["--threshold", "7"], "--threshold 7.0"),
        (["--tool-count", "9"], "--catalogue"),
        (["--name", "../up"], "--name"),
        (["--max-cost", "1", "--model", "home-made"], "no price is known for home-made"),
    ],
)
def test_a_mistake_ends_with_one_line_and_leaves_no_run(shop, stand_in, flags, said):
    assert shop.experiment("--variant", "gated", *flags) == 2
    assert said in shop.stderr.splitlines()[-1] and not list(shop.out.glob("*/run.json"))


def test_an_earlier_run_is_never_written_over(shop, stand_in):
    assert shop.experiment("--variant", "as-shipped") == 0
    assert shop.experiment("--variant", "as-shipped") == 2
    assert "already holds a run" in shop.stderr and len(cancelled(shop.suite)) == 1


def test_sizes_run_with_and_without_the_shortlist(shop, stand_in, tmp_path):
    (tmp_path / "more.yaml").write_text("".join(f"tool_{n}: Does job number {n}\n" for n in range(9)))
    assert (
        shop.experiment(
            "--tool-count", "4,8", "--catalogue", "more.yaml", "--shortlist", "bm25", "--top-k", 2
        )
        == 0
    )
    assert [run.info.name for run in find_runs([shop.out])] == [
        "4-tools",
        "4-tools-bm25",
        "8-tools",
        "8-tools-bm25",
    ]
    assert {len(body["tools"]) for body in stand_in.sent("chat/completions") if "tools" in body} == {2, 4, 8}


STUDY = """
settings: {suite: shop, repetitions: 1, phoenix: false}
arms: [{variant: always-enforced}, {variant: gated, name: strict, threshold: 0.9}]
criteria:
  require:
    - {metric: passed, arm: strict, at_least: 0.9}
"""


def test_a_study_stores_its_criteria_and_reports_on_them(shop, stand_in, tmp_path):
    (tmp_path / "study.yaml").write_text(STUDY)
    assert shop("experiment", "--study", "study.yaml", "--out", shop.out) == 0
    info = Run(shop.out / "strict").info
    assert info.provenance.threshold == 0.9 and info.criteria["require"][0]["at_least"] == 0.9
    assert "not met" in shop.stdout.lower()


def test_a_criterion_on_a_misspelt_arm_is_refused_before_any_request(shop, stand_in, tmp_path):
    (tmp_path / "study.yaml").write_text(STUDY.replace("arm: strict", "arm: strikt"))
    assert shop("experiment", "--study", "study.yaml") == 2
    assert "study.yaml:6" in shop.stderr and "strict" in shop.stderr and stand_in.count == 0


def test_the_test_command_runs_each_case_once_and_fails_on_a_failed_case(shop, stand_in):
    assert shop("test", "--suite", shop.suite) == 1
    assert shop.stdout.count("PASS") == 2 and "tricky" in shop.stdout and stand_in.count == 6


def test_an_agent_is_not_run_on_the_demonstration_suite_by_mistake(shop, stand_in):
    assert shop("test", "--agent", "mine.py:answer") == 2
    assert "--agent needs --suite" in shop.stderr and stand_in.count == 0


def test_a_fact_that_a_placeholder_hid_is_neither_passed_nor_failed(shop, stand_in):
    write_shop(shop.suite, [{**CASES[0], "reply_contains": ["shipped"]}], execute=[])
    assert shop.experiment("--variant", "as-shipped", "--json") == 0
    assert shop.lines[0]["stages"]["grounding"]["verdict"] == "skip"
