"""Finds a suite and puts its parts together."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from evalkit._util.text import hint
from evalkit.records import NO_TOOL, BadInputError, Case, Context, Setup, Tool
from evalkit.stages import Scorer
from evalkit.suites.bfcl import is_bfcl, read_bfcl
from evalkit.suites.cases import CaseReader
from evalkit.suites.files import Node, Report, read_file, validate
from evalkit.suites.names import Renaming, provider_names
from evalkit.suites.profiles import apply_profile
from evalkit.suites.references import ToolNames, check_suite
from evalkit.suites.sources import Sources
from evalkit.suites.spec import SuiteFile
from evalkit.suites.suite import PLACEHOLDER, Suite

_PACKAGE = Path(__file__).parents[1]
BUNDLED = _PACKAGE / "datasets" if (_PACKAGE / "datasets").is_dir() else _PACKAGE.parent / "datasets"
_SUITE_FILES = ("suite.yaml", "suite.yml")


def load_suite(name_or_path: str | Path, profile: str | None = None) -> Suite:
    """A suite's folder or file, a bundled suite's name, or a BFCL question file."""
    file, report = _locate(str(name_or_path)), Report()
    node = read_file(file, report)
    if node is None:
        report.finish()
    assert node is not None
    if is_bfcl(node):
        suite, spec = read_bfcl(node, report), None
    else:
        suite, spec = _read_suite(node, report)
    suite = replace(suite, warnings=report.finish())
    if profile is None:
        return suite
    if spec is None or profile not in spec.profiles:
        raise BadInputError(f"{file}: no profile is named {profile!r}{hint(profile, suite.profiles)}")
    return apply_profile(suite, profile, spec.profiles[profile])


def _locate(given: str) -> Path:
    path = Path(given).expanduser()
    if path.is_file():
        return path
    bundled = {file.parent.name: file for file in sorted(BUNDLED.glob("*/suite.yaml"))}
    for name in _SUITE_FILES:
        if (path / name).is_file():
            return path / name
    if (name := path.as_posix().removeprefix("datasets/")) in bundled:
        return bundled[name]
    if path.is_dir():
        raise BadInputError(f"{given}: this folder has no suite.yaml; `evalkit init` makes one")
    beside = [str(file.parent) for file in sorted(path.parent.glob("*/suite.yaml"))]
    raise BadInputError(f"{given}: no such file, folder or bundled suite{hint(given, [*beside, *bundled])}")


def _read_suite(node: Node, report: Report) -> tuple[Suite, SuiteFile]:
    spec = _read_spec(node, report)
    scorer = _read_scorer(spec, node, report)  # first, since labels may use its matchers
    sources, before = Sources(), report.errors
    for source, place in _each(spec.tools, node.at("tools")):
        sources.read(source, place, report)
    complete = report.errors == before and spec.tools != []
    names = ToolNames(sources.tools if complete else None, spec.missing_tools, spec.execute)
    reader = CaseReader(names, report, scorer)
    for file, _ in _each(spec.cases, node.at("cases")):
        reader.read(node.file.parent / file)
    check_suite(spec, node, names.including(reader.cases), report)
    report.finish()
    suite = _assemble(spec, node.file, sources, reader.cases, scorer)
    _warn_of_unchecked_replies(suite, node.at("execute"), report)
    return suite, spec


def _read_scorer(spec: SuiteFile, node: Node, report: Report) -> Scorer:
    try:
        scorer = Scorer([node.file.parent / spec.checks] if spec.checks else [])
    except BadInputError as error:
        report.error(node.at("checks"), str(error))
        return Scorer()
    levels = {}
    for name, level in spec.scoring.items():
        if problem := scorer.unknown_check(name):
            report.error(node.at("scoring").at(name), problem)
        else:
            levels[name] = level
    return scorer.adjusted(levels=levels)


def _warn_of_unchecked_replies(suite: Suite, place: Node, report: Report) -> None:
    """A reply is not asked for facts that a placeholder kept from the model, so such a label cannot fail."""
    first_case = {
        call.name: case.id
        for case in reversed(suite.cases)
        for call in case.expected_calls or []
        if case.reply_contains
        and call.name in suite.setup_for(case).tools_by_name
        and suite.canned(case, call.name) == PLACEHOLDER
    }
    for tool, case_id in first_case.items():
        report.warn(
            place,
            f"reply_contains is not checked in cases that call {tool}, such as {case_id!r}, "
            "until the tool is listed under execute or has tool_results",
        )


def _read_spec(node: Node, report: Report) -> SuiteFile:
    if not isinstance(node.value, dict):
        report.error(node, "not a suite, which is a mapping with the keys tools and cases")
        report.finish()
    if spec := validate(SuiteFile, node, report):
        return spec
    # Without usable tools or cases, the rest is still worth checking.
    for key in ("tools", "cases"):
        if spec := validate(SuiteFile, node, Report(), {key: []}):
            return spec
    return SuiteFile(tools=[], cases=[])


def _each(value: Any, node: Node) -> list[tuple[Any, Node]]:
    return list(zip(value, node.items(), strict=False)) if isinstance(value, list) else [(value, node)]


def _assemble(spec: SuiteFile, file: Path, sources: Sources, cases: list[Case], scorer: Scorer) -> Suite:
    folder = file.resolve().parent
    per_case = [tool for case in cases for tool in case.tools or []]
    safe = Renaming(provider_names(tool.name for tool in (*sources.tools, *per_case)))
    examples, provides = safe.keys(spec.examples), safe.keys(spec.provides)
    for tool in sources.tools:
        tool.examples = examples.get(safe.name(tool.name), [])
        tool.provides = provides.get(safe.name(tool.name), [])
    shared = {name: getattr(spec, name) for name in SuiteFile.model_fields.keys() & Setup.model_fields.keys()}
    setup = safe.setup(Setup(**shared | {"tools": sources.tools}, no_tool_examples=examples.get(NO_TOOL, [])))
    if shared_context := spec.context.data():
        for case in cases:
            case.context = Context(**shared_context | case.context.model_dump(exclude_unset=True))
    cases, results = [safe.case(case) for case in cases], safe.keys(spec.tool_results)
    tools = [*(setup.tools or []), *(tool for case in cases for tool in case.tools or [])]
    named = [tool.name for tool in tools] if spec.execute == "all" else map(safe.name, spec.execute)
    unsafe = {tool.name for tool in tools if not _safe_to_run(tool, setup)}  # a name may be defined twice
    read_only = {tool.name for tool in tools} - unsafe - results.keys()
    spec.profiles = {name: safe.keys(profile) for name, profile in spec.profiles.items()}
    is_bundled = folder.parent == BUNDLED.resolve() and not Path(folder.name).exists()
    return Suite(
        name=spec.name or folder.name,
        path=folder.name
        if is_bundled
        else str(folder if file.name == _SUITE_FILES[0] else folder / file.name),
        setup=setup,
        cases=cases,
        checks=folder / spec.checks if spec.checks else None,
        scorer=scorer,
        profiles=list(spec.profiles),
        runnable=frozenset(named) | read_only,
        results=results,
        runners={safe.name(name): (runner, name) for name, runner in sources.runners.items()},
    )


def _safe_to_run(tool: Tool, setup: Setup) -> bool:
    """The server says that it only reads, and the policy does not say otherwise."""
    return tool.read_only and not (tool.name in setup.policy and setup.policy[tool.name].side_effects)
