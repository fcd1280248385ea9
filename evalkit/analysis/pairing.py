"""What two runs have in common, and how they were set up differently."""

from dataclasses import dataclass

from evalkit.analysis.results import Results
from evalkit.records import BadInputError

SETTINGS = {
    "api",
    "temperature",
    "max_steps",
    "tool_count",
    "tool_timeout",
    "agent_timeout",
    "voter",
    "concurrency",
}
"""The stored settings that can move a metric, beyond those in the provenance."""


@dataclass(frozen=True)
class Pairing:
    shared: list[str]
    """The cases in both runs, with the same request and labels."""
    only_a: list[str]
    only_b: list[str]
    relabelled: list[str]
    provenance: dict[str, tuple[object, object]]
    """The settings that differ."""


def pair(a: Results, b: Results) -> Pairing:
    first, second = _settings(a), _settings(b)
    differing = {
        key: (first.get(key), second.get(key)) for key in first | second if first.get(key) != second.get(key)
    }
    # A profile renames the tools in the stored labels; the hash is of the cases before that.
    renamed = "profile" in differing and first["cases_hash"] and "cases_hash" not in differing
    common = sorted(a.cases.keys() & b.cases.keys())
    relabelled = {name for name in common if not renamed and a.cases[name].labels != b.cases[name].labels}
    if len(relabelled) == len(common):
        cause = (
            "the cases with the same id have different requests or labels" if common else "no id is in both"
        )
        raise BadInputError(f"{a.run.path} and {b.run.path} share no case: {cause}")
    return Pairing(
        shared=[name for name in common if name not in relabelled],
        only_a=sorted(a.cases.keys() - b.cases.keys()),
        only_b=sorted(b.cases.keys() - a.cases.keys()),
        relabelled=sorted(relabelled),
        provenance=differing,
    )


def _settings(results: Results) -> dict[str, object]:
    info = results.run.info
    stored = {key: value for key, value in info.settings.items() if key in SETTINGS}
    routing = {key: value for key, value in info.settings.get("routing", {}).items() if value}
    hashes = {
        f"{part.replace(' ', '_')}_hash": info.suite_hashes.get(part) for part in ("results", "tool code")
    }
    named = {"suite": info.suite, "variant": info.variant, "repetitions": info.repetitions}
    return {**named, **routing, **info.provenance.model_dump(), **stored, **hashes}
