"""What `evalkit test` reports: a line for each case and the decision, as text and as JUnit XML."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evalkit._util.secrets import redact
from evalkit.analysis.ci import FEWEST_TESTABLE, CiDecision
from evalkit.records import Outcome
from evalkit.reports.blocks import Block, Heading, Note, Tone, printable
from evalkit.reports.findings import advice, problems
from evalkit.reports.summary import Totals, caveats, run_title
from evalkit.reports.words import count, percent, ratio, some
from evalkit.runs.folder import Run

WORDS: dict[Outcome, tuple[str, Tone]] = {
    "error": ("ERROR", "warn"),
    "fail": ("FAIL", "bad"),
    "pass": ("PASS", "good"),
    "skip": ("SKIP", "quiet"),
}
"""In the order in which one repetition's outcome speaks for its case."""
_JUNIT_ELEMENTS = {"fail": "failure", "error": "error", "skip": "skipped"}
_JUNIT_TOTALS: dict[Outcome, str] = {"fail": "failures", "error": "errors", "skip": "skipped"}


@dataclass
class TestResult:
    """A case over all its repetitions, or one condition on the whole run."""

    name: str
    outcomes: list[Outcome] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def outcome(self) -> Outcome:
        return next(outcome for outcome in WORDS if outcome in self.outcomes)


def case_results(run: Run) -> list[TestResult]:
    """In the suite's order, whichever turn finished first."""
    cases = {name: TestResult(name) for name in run.info.case_ids}
    for scored in run:
        case = cases.setdefault(scored.turn.case_id, TestResult(scored.turn.case_id))
        scores = scored.scores
        # A skip would leave a CI service's page green.
        is_unchecked = scores.outcome == "skip" and scores.unchecked
        case.outcomes.append("error" if is_unchecked else scores.outcome)
        case.seconds += scored.turn.seconds
        case.details += problems(scored)
        if fix := advice(scored):
            case.details.append(f"fix in the {fix}")
    for case in cases.values():
        case.details = list(dict.fromkeys(case.details))
        missing = run.info.repetitions - len(case.outcomes)
        if missing > 0:
            case.outcomes += ["error"] * missing
            case.details.append(f"{count(missing, 'turn')} did not run")
    return list(cases.values())


def condition_results(decision: CiDecision) -> list[TestResult]:
    conditions = []
    for floor in decision.floors:
        found = ratio(floor.passed, floor.judged) if floor.judged else "no turn was judged at this stage"
        name = f"{floor.metric} at least {percent(floor.least)}"
        conditions.append(TestResult(name, ["pass" if floor.met else "fail"], [found]))
    if decision.has_baseline:
        conditions.append(_baseline_result(decision))
    if not decision.results.summary.judged and decision.status == 2:
        conditions.append(TestResult("the suite has cases to judge", ["error"], ["no turn passed or failed"]))
    if decision.unfinished and not (decision.results.errors or decision.results.missing):
        conditions.append(TestResult("the command finished", ["error"], [redact(decision.unfinished)]))
    return conditions


def ci_blocks(decision: CiDecision, cases: list[TestResult]) -> Iterator[Block]:
    results = decision.results
    yield Heading(run_title(results.run.info), 1)
    yield from _lines(cases)
    if comparison := decision.comparison:
        from evalkit.reports import comparison as tables  # loads numpy

        yield tables.comparison_heading(comparison, 1)
        yield tables.headline(comparison)
        yield from tables.rules_notes(comparison.b.rules)
        yield from tables.metric_blocks(comparison)
        yield from tables.setting_blocks(comparison)
        yield from tables.change_blocks(comparison, tables.ROWS_SHOWN)
    tally = Counter(case.outcome for case in cases)
    yield Heading(
        f"{count(len(cases), 'case')}: {tally['pass']:,} passed, {tally['fail']:,} failed, "
        f"{tally['error']:,} erred, {tally['skip']:,} skipped"
    )
    yield from caveats([Totals(results.summary, results.label, results.run)])
    yield from _lines(condition_results(decision))
    yield Note(_last_word(decision), "bad" if decision.status else "good")


def junit_xml(suites: Mapping[str, list[TestResult]]) -> bytes:
    root = Element("testsuites", _junit_totals([test for tests in suites.values() for test in tests]))
    for name, tests in suites.items():
        suite = SubElement(root, "testsuite", _junit_totals(tests), name=printable(name))
        for test in tests:
            names = {"classname": printable(name), "name": printable(test.name)}
            case = SubElement(suite, "testcase", names, time=f"{test.seconds:.3f}")
            if tag := _JUNIT_ELEMENTS.get(test.outcome):
                details = [printable(line) for line in test.details] or ["no stage had anything to judge"]
                SubElement(case, tag, message=details[0]).text = "\n".join(details)
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _baseline_result(decision: CiDecision) -> TestResult:
    name = "no regression from the baseline"
    details = [f"{metric} is worse than in the baseline" for metric in decision.regressions]
    if new := decision.new_failures:
        details.append(
            f"failed, but new or relabelled since the baseline: {count(len(new), 'case')} ({some(new, 3)}); "
            f"{FEWEST_TESTABLE} or more are a regression"
        )
    if decision.regressed:
        return TestResult(name, ["fail"], details)
    if decision.baseline_gap:
        return TestResult(name, ["error"], [decision.baseline_gap, *details])
    return TestResult(name, ["pass"], details)


def _last_word(decision: CiDecision) -> str:
    summary = decision.results.summary
    if decision.status < 2:
        return "The test failed." if decision.status else "The test passed."
    if decision.status == 3:
        return "The test is incomplete. What erred or did not run never passes."
    if summary.unchecked:
        return "The test cannot pass while a label cannot be checked."
    if summary.judged:
        return "The test cannot pass, since it could not be compared with the baseline."
    return "The test has nothing to judge."


def _lines(tests: list[TestResult]) -> Iterator[Note]:
    for test in tests:
        word, tone = WORDS[test.outcome]
        times, turns = test.outcomes.count(test.outcome), len(test.outcomes)
        share = f" ({times} of {turns} turns)" if times < turns else ""
        yield Note(f"{word} {test.name}{share}", tone)
        yield from (Note(detail, indent=len(word) + 1) for detail in test.details)


def _junit_totals(tests: list[TestResult]) -> dict[str, str]:
    outcomes = Counter(test.outcome for test in tests)
    counts = {key: str(outcomes[outcome]) for outcome, key in _JUNIT_TOTALS.items()}
    return {"tests": str(len(tests)), **counts, "time": f"{sum(test.seconds for test in tests):.3f}"}
