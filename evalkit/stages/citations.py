"""Whether a reply cites its sources, where the case asks for that."""

import re
from collections.abc import Iterator

from evalkit.records import Verdict
from evalkit.stages.results import observed, parsed, result_text, walk
from evalkit.stages.trial import Trial
from evalkit.stages.values import links
from evalkit.stages.verdicts import failed, quote

_KEYS = r"source|citation|cite|ref|reference|url|uri|link|path|file|filename|doc|document|title|section|id"
_SOURCE_KEY = re.compile(rf"(?:\w*_)?(?:{_KEYS})s?", re.I)
_SOURCE_LINE = re.compile(rf"\b(?:{_KEYS}): *([^\n\]),;]+)|^\[([^\]\n]+)\]", re.I | re.M)


def missing_citation(trial: Trial) -> Verdict | None:
    wanted = trial.case.must_cite
    if not wanted or any(call.result and not observed(call) for call in trial.calls):
        return None
    reply = trial.reply.casefold()
    if isinstance(wanted, list):
        absent = [source for source in wanted if not _cites(reply, source)]
        return failed("missing_citation", f"The reply does not cite {quote(absent[0])}.") if absent else None
    if not all(map(observed, trial.calls)):
        return None
    calls = [call for call in (*trial.calls, *trial.earlier_calls) if not call.failed]
    named = list(dict.fromkeys(source for call in calls for source in _sources(result_text(call))))
    if any(_cites(reply, source) for source in named) or (calls and not named):
        return None
    return failed("missing_citation", f"The reply cites none of the results' sources: {quote(named[:5])}.")


def _sources(text: str) -> Iterator[str]:
    """The values of fields such as `source` and `url`, and any link."""
    data = parsed(text)
    if isinstance(data, str):
        yield from ((field or tag).strip(" .") for field, tag in _SOURCE_LINE.findall(data))
    for key, value in walk(data):
        if isinstance(value, str):
            yield from links(value)
        if type(value) in (str, int) and value != "" and _SOURCE_KEY.fullmatch(key):
            yield f"[{value}]" if str(value).isdigit() and len(str(value)) < 3 else str(value)


def _cites(reply: str, source: str) -> bool:
    """As a whole token: section 2.1 is cited neither by 2.10 nor by 2.1.3."""
    name = source.casefold().removeprefix("https://").removeprefix("http://").rstrip("/")
    if not name or name not in reply:
        return False
    before = r"(?<![a-z0-9])" if name[0].isalnum() else ""
    after = r"(?![a-z0-9]|[.\-]\d)" if name[-1].isalnum() else ""
    return re.search(before + re.escape(name) + after, reply) is not None
