"""Two ways round the bridge that an agent has when the tool guard cannot hold its tools.

It may run a call that the model wrote as text, and it may take its answer from a provider that the bridge
does not see. Neither can be proved from here, so both tests lean towards stopping.
"""

import re
from collections.abc import Iterable

from evalkit.wire.content import dumped, parsed

_AS_A_CALL = (
    r"NAME(?:\((?!s\))|\[|\s*\{)",  # code, and ReAct's brackets
    r"""NAME["']?\s*:\s*\{""",  # the key of its arguments
    r"""(?i:action|tool|function|call|command|invoke|name)[\w ]{0,6}["'*]*\s?[:=]["'`*\s\[]{0,16}NAME""",
    r"(?:<|>\s{0,16}|=|functions\.)NAME(?! [a-z]+ )",  # tags
    r"^\W?NAME$",
)
_AS_DATA = r"""[:=\[{,(]\s{0,64}["']NAME["']\s*[,:\]})]"""
_PLAIN_WORD = re.compile(r"(?<![\w-])[^\W\d_]+(?![\w-])")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]")
"""In these scripts a letter counts as a word."""
_BULLET = re.compile(r"\s*(?:[-*•|#]+|\d+[.)])\s")
_WORD = re.compile(r"\w+")
_ESCAPE = re.compile(r"\\u(00[0-7][0-9a-fA-F])")
_SENTENCE = 3
"""A line with this many plain words beside a tool's name is prose."""


def written_call(text: str, tools: Iterable[str]) -> str | None:
    """The first of these tools that the text names in anything like a call. A sentence may mention one."""
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
    for tool in tools:
        if tool not in text:
            continue
        name = rf"(?<!\w){re.escape(tool)}(?![\w-])"
        if any(re.search(form.replace("NAME", name), text, re.M) for form in _AS_A_CALL):
            return tool
        if tool.isalpha() and tool[1:].islower():  # such as `refund`, which any reply may use as a word
            continue
        if re.search(_AS_DATA.replace("NAME", name), text):
            return tool
        if any(re.search(name, line) and not _is_prose(line) for line in text.splitlines()):
            return tool
    return None


def _is_prose(line: str) -> bool:
    words = len(_PLAIN_WORD.findall(line)) + len(_UNSPACED.findall(line))
    return words >= _SENTENCE or _BULLET.match(line) is not None


def could_come_from(reply: str, last_words: str, seen: Iterable[str]) -> bool:
    """Whether an agent could have made its reply out of what passed through the bridge.

    It may pick from the model's answer, as from JSON, or add to it, as with a footer or its own logs.
    """
    words, last = _words(reply), _words(last_words)
    if 2 * len(words & _words(*seen, last_words)) >= len(words):
        return True
    if len(last) > _SENTENCE:
        return len(last & words) >= 0.8 * len(last)
    # A word or two, such as a classifier's, may be in any reply by chance.
    alone = re.compile(rf"""(?:^|: |"){re.escape(last_words.strip())}(?:$|")""", re.M)
    return bool(last) and alone.search(dumped(parsed(reply))) is not None


def _words(*texts: str) -> set[str]:
    plain = (dumped(parsed(text)).replace("\\n", " ") for text in texts)  # JSON may escape its letters
    return {word for text in plain for word in _WORD.findall(text.casefold())}
