"""What reading a catalogue's names and descriptions shows."""

from functools import partial

import numpy as np

from evalkit.records import Tool
from evalkit.routing import english
from evalkit.routing.review.finding import Finding
from evalkit.routing.text import summary, terms, words
from evalkit.routing.vectors import Embedder

_ALIKE, _AKIN = 0.78, 0.5
"""Cosines between two summaries: the first is a finding, and the second is when the names do not help."""
_SAME = 0.95
_NEIGHBOURS = 3
"""A tool is paired with at most this many of those nearest to it."""
_EMPTY = frozenset(terms(english.EMPTY_WORDS))


async def read(tools: list[Tool]) -> list[Finding]:
    embedder = Embedder()
    summaries = await embedder.embed_stored([summary(tool) for tool in tools])
    descriptions = await embedder.embed_stored([tool.description or tool.name for tool in tools])
    likeness = summaries @ summaries.T - 2 * np.eye(len(tools))
    nearest = np.argsort(-likeness, axis=1, kind="stable")[:, :_NEIGHBOURS].tolist()
    pairs = {(min(a, b), max(a, b)) for a, row in enumerate(nearest) for b in row if likeness[a, b] >= _AKIN}
    alike = (
        _alike(tools[a], tools[b], float(likeness[a, b]), float(descriptions[a] @ descriptions[b]))
        for a, b in sorted(pairs, key=lambda pair: (-likeness[pair], pair))
    )
    names = {tool.name for tool in tools}
    by_closeness = np.argsort(-likeness.max(1), kind="stable").tolist()
    unbounded = (_unbounded(tools[a], tools[nearest[a][0]], names) for a in by_closeness if len(tools) > 1)
    found = [*alike, *map(_vague, tools), *map(_persuasive, tools), *unbounded]
    return [finding for finding in found if finding]


def _mentioned(tool: Tool, names: set[str]) -> set[str]:
    """The other tools that the description names. A name that is one plain word must be quoted to count."""
    spelt = {word.strip(".,;:()") for word in tool.description.split()}
    quoted = {word.strip("`'\"") for word in spelt if word[:1] in "`'\"" or len(words(word)) > 1}
    return (quoted & names) - {tool.name}


def _different_verbs(*tools: Tool) -> bool:
    one, other = ({n for n, verbs in enumerate(english.VERBS) if verbs & {*words(t.name)}} for t in tools)
    return bool(one and other) and one.isdisjoint(other)


def _alike(one: Tool, other: Tool, likeness: float, of_descriptions: float) -> Finding | None:
    names = [one.name, other.name]
    if _mentioned(one, set(names)) or _mentioned(other, set(names)) or _different_verbs(one, other):
        return None
    evidence = f"their names and descriptions have a cosine of {likeness:.2f}"
    finding = partial(Finding, kind="alike", tools=names, evidence=evidence)
    apart = set(terms(one.name)) ^ set(terms(other.name))
    if of_descriptions >= _SAME and one.parameters == other.parameters:
        return finding(fix="merge", advice="They take the same parameters too: keep one.")
    if all(stem.isdigit() or stem in _EMPTY for stem in apart):
        return finding(fix="rename", advice="Put what sets each apart in its name.")
    advice = "Say what each covers, and name the other for the rest."
    return finding(fix="narrow", advice=advice) if likeness >= _ALIKE else None


def _vague(tool: Tool) -> Finding | None:
    said = set(terms(tool.description)) - _EMPTY
    if len(said) > 3 or len(said - set(terms(tool.name))) > 1:
        return None
    evidence = (
        f"{tool.description!r} adds little to the name" if tool.description.strip() else "no description"
    )
    advice = "Say what it does, what it returns and when to use it."
    return Finding(kind="vague", tools=[tool.name], evidence=evidence, fix="reword", advice=advice)


def _persuasive(tool: Tool) -> Finding | None:
    if not (pitch := english.PERSUADES.search(tool.description)):
        return None
    advice = "Describe its scope; a pitch draws calls that belong to other tools."
    return Finding(
        kind="persuasive", tools=[tool.name], evidence=f"says {pitch[0]!r}", fix="reword", advice=advice
    )


def _unbounded(tool: Tool, nearest: Tool, names: set[str]) -> Finding | None:
    if english.SETS_A_LIMIT.search(tool.description) or _mentioned(tool, names):
        return None
    advice = "Say when not to use it, and which tool to use then."
    evidence = f"the nearest tool is {nearest.name}"
    return Finding(kind="no_boundary", tools=[tool.name], evidence=evidence, fix="narrow", advice=advice)
