"""Stage 6: is the reply true to what happened, and does it do what the case asks?"""

import re
import unicodedata
from collections.abc import Iterator

from evalkit._util.text import quote
from evalkit.records import Finding, Verdict
from evalkit.stages import heuristics
from evalkit.stages.checks import Check, check, found, passed, skipped, unchecked
from evalkit.stages.context import CheckContext
from evalkit.stages.reply import has_reply, is_blank, reply_in_words
from evalkit.stages.results import observed, result_text, walk
from evalkit.stages.selection import CUTS, last_step
from evalkit.wire.content import parsed

NO_REPLY = skipped("No reply was recorded.")
MARKUP = skipped("The reply is a call's markup.")
GROUNDED = passed("Nothing in the reply conflicts with the results or the labels.")

_SOURCE_NAMES = (
    r"source|citation|cite|ref|reference|url|uri|link|path|file|filename|doc|document|title|section|id"
)
_SOURCE_KEY = re.compile(rf"(?:\w*_)?(?:{_SOURCE_NAMES})s?", re.I)
_SOURCE_LINE = re.compile(rf"\b(?:{_SOURCE_NAMES}): *([^\n\]),;]+)|^\[([^\]\n]+)\]", re.I | re.M)
_LINK = re.compile(r"https?://[^\s<>\"'`)\]]*[^\s<>\"'`)\].,;:!?]")


def verdict(context: CheckContext) -> Verdict:
    case = context.case
    if not has_reply(context):
        for label in ("reply_contains", "reply_excludes", "must_cite"):
            if getattr(case, label):
                return unchecked(label, "no reply was recorded")
        return NO_REPLY
    if not reply_in_words(context):
        return MARKUP
    if case.reply_contains and _saw_placeholder(context) and _missing_facts(context):
        return unchecked("reply_contains", "a tool gave a placeholder")
    if case.must_cite and not _sources_observed(context) and _uncited(context):
        return unchecked("must_cite", "a result was not observed")
    return GROUNDED


def _check_for_cut(cut: str, reason: str) -> Check:
    def ended_early(context: CheckContext) -> Finding | None:
        return found(CUTS[cut]) if _cut(context) == cut else None

    return check("grounding", name=reason)(ended_early)


@check("grounding")
def empty_reply(context: CheckContext) -> Finding | None:
    if has_reply(context) and is_blank(context.reply) and not _cut(context):
        return found("The reply is empty.")
    return None


@check("grounding")
def missing_fact(context: CheckContext) -> Iterator[Finding]:
    # The agent cannot report a fact that a placeholder kept from it.
    if context.case.reply_contains and reply_in_words(context) and not _saw_placeholder(context):
        for fact in _missing_facts(context):
            yield found(f"The reply does not say {quote(fact)}.")


@check("grounding")
def forbidden_text(context: CheckContext) -> Iterator[Finding]:
    for phrase in context.case.reply_excludes:
        if folded(phrase) in folded(context.reply):
            yield found(f"The reply says {quote(phrase)}, which the case forbids.", quote=phrase)


@check("grounding")
def missing_citation(context: CheckContext) -> Finding | None:
    if context.case.must_cite and reply_in_words(context) and _sources_observed(context):
        complaint = _uncited(context)
        return found(complaint) if complaint else None
    return None


CHECKS = [
    _check_for_cut("length", "reply_cut"),
    _check_for_cut("content_filter", "reply_filtered"),
    empty_reply,
    missing_fact,
    forbidden_text,
    missing_citation,
    *heuristics.GROUNDING,
]


def _cut(context: CheckContext) -> str | None:
    """Why the provider ended the reply early, if it did."""
    step = last_step(context)
    return step.cut if step and not step.calls else None


def _missing_facts(context: CheckContext) -> list[str]:
    reply = folded(context.reply)
    return [fact for fact in context.case.reply_contains if folded(fact) not in reply]


def _saw_placeholder(context: CheckContext) -> bool:
    return any(call.result and call.result.source == "placeholder" for call in context.calls)


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())


def _sources_observed(context: CheckContext) -> bool:
    """A listed source needs only that the agent saw real results. `true` needs those results on record."""
    if isinstance(context.case.must_cite, list):
        return not _saw_placeholder(context)
    return all(map(observed, context.calls))


def _uncited(context: CheckContext) -> str | None:
    """What the reply fails to cite, as a sentence."""
    wanted = context.case.must_cite
    reply = context.reply.casefold()
    if isinstance(wanted, list):
        absent = [source for source in wanted if not _cites(reply, source)]
        return f"The reply does not cite {quote(absent[0])}." if absent else None
    earlier = [call for exchange in context.turn.history for call in exchange.calls]
    calls = [call for call in (*context.calls, *earlier) if not call.failed]
    named = list(dict.fromkeys(source for call in calls for source in _sources(result_text(call))))
    nothing_to_cite = bool(calls) and not named and _sources_observed(context)
    if nothing_to_cite or any(_cites(reply, source) for source in named):
        return None
    return f"The reply cites none of the results' sources: {quote(named[:5])}."


def _sources(text: str) -> Iterator[str]:
    """The values of fields such as `source` and `url`, and any link."""
    data = parsed(text)
    if isinstance(data, str):
        for field, tag in _SOURCE_LINE.findall(data):
            yield (field or tag).strip(" .")
    for key, value in walk(data):
        if isinstance(value, str):
            yield from _LINK.findall(value)
        if type(value) in (str, int) and value != "" and _SOURCE_KEY.fullmatch(key):
            source = str(value)
            # A short number is a citation only in brackets.
            yield f"[{source}]" if source.isdigit() and len(source) < 3 else source


def _cites(reply: str, source: str) -> bool:
    """As a whole token: section 2.1 is cited neither by 2.10 nor by 2.1.3."""
    name = source.casefold().removeprefix("https://").removeprefix("http://").rstrip("/")
    if not name or name not in reply:
        return False
    before = r"(?<![a-z0-9])" if name[0].isalnum() else ""
    after = r"(?![a-z0-9]|[.\-]\d)" if name[-1].isalnum() else ""
    return re.search(before + re.escape(name) + after, reply) is not None
