"""Identifiers: e-mail addresses, links, codes such as `A-1002`, and long runs of digits."""

import re
import string
import unicodedata
from collections.abc import Iterator

from evalkit.stages.heuristics.evidence import ValueIndex

_CODE = r"[A-Za-z0-9]++(?:[-_][A-Za-z0-9]++)*+"
_EMAIL = r"[A-Za-z0-9_.+-]{1,64}+@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++"
_LINK = r"https?://[^\s<>\"'`)\]]*[A-Za-z0-9]"
_IN_TEXT = re.compile(rf"(?<![A-Za-z0-9_])(?:{_LINK}|{_EMAIL}|(?=[A-Za-z_-]*+\d){_CODE})")
_WHOLE = re.compile(rf"#?{_CODE}")
_EMAIL_IN_TEXT = re.compile(rf"(?<![A-Za-z0-9_.+-]){_EMAIL}")
_MEASURE = re.compile(r"\d+(?:x\d+)?-?[A-Za-z]{1,4}|\d+(?:-\d+)?(?:-[a-z]+)+|[\d-]+T\d+|\d+x\d+")
_PLAIN_ENDING = re.compile(r"(?:-[a-z]{2,})+$")
_ID_PARAMETER = re.compile(r"(?:^|_|(?<=[a-z])(?=[A-Z]))(?i:id|uuid|number|no|num|ref|reference|sku|code)s?$")

_KEPT = (string.ascii_lowercase + string.digits + "-_").encode()
_SPACE_FOR_OTHERS = bytes(byte if byte in _KEPT else 32 for byte in range(256))
_ESCAPE = re.compile(r"\\[nrt]")
_BETWEEN_DIGITS = re.compile(r"(?<=\d) (?=\d)")
_SEPARATOR = re.compile(rb"[-_]")


def is_code(token: str) -> bool:
    """Letters and digits, with three digits or more, or in capitals and six long; or seven digits or more."""
    digits = sum(map(str.isdigit, token))
    if not any(map(str.isalpha, token)):
        return token.isdigit() and digits >= 7
    if _MEASURE.fullmatch(token) and not (token.isupper() and len(token) >= 6):
        return False  # 128GB, 1080p, 365-day
    return digits >= 3 or (digits > 0 and len(token) >= 6 and token.isupper() and token.isalnum())


def identifiers_in(text: str) -> Iterator[re.Match[str]]:
    for match in _IN_TEXT.finditer(text):
        token = match[0]
        if "@" in token or "://" in token or is_code(without_ending(token)):
            yield match


def without_ending(token: str) -> str:
    """`IP68-rated` is `IP68`."""
    return token if "@" in token or "://" in token else _PLAIN_ENDING.sub("", token)


def names_something(parameter: str, value: object) -> bool:
    """Whether a whole argument value refers to something that exists outside the conversation.

    It is an e-mail address, a code in capitals, or a token with digits under a name such as `order_id`.
    """
    if type(value) not in (str, int):
        return False
    text = str(value)
    if len(text) > 100:
        return False
    if "@" in text:
        return _EMAIL_IN_TEXT.fullmatch(text) is not None
    if not _WHOLE.fullmatch(text):
        return False
    if _ID_PARAMETER.search(parameter):
        return sum(map(str.isdigit, text)) >= 3 or is_code(text)
    return text.isupper() and not text.startswith("#") and is_code(text)


def stands_in(identifier: str, text: str) -> bool:
    """The quick test: as it is written, and not as a part of a longer token."""
    start = text.find(identifier)
    if start < 0 or "@" in identifier:  # `ann@mail.co` stands in `jo.ann@mail.co.uk`
        return False
    end = start + len(identifier)
    return not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())


def keys_of(identifier: str) -> set[bytes]:
    """What `keys_in` finds in a text that holds this identifier: for a link, several."""
    if "@" in identifier:
        return {identifier.lower().encode()}
    return {_SEPARATOR.sub(b"", token) for token in _tokens(identifier)} - {b"http", b"https", b"www", b""}


def keys_in(text: str) -> set[bytes]:
    """The tokens of a text without case or separators: `a_1002` and `A 1002` give the key of `A-1002`."""
    tokens = _tokens(text)
    keys = set(tokens)
    for token in [token for token in keys if not token.isalnum()]:
        parts = _SEPARATOR.split(token)
        keys.add(b"".join(parts))
        keys.update(parts)
        tokens_in_pairs = map(bytes.__add__, parts, parts[1:])
        keys.update(tokens_in_pairs)
    if "@" in text:
        keys.update(address.lower().encode() for address in _EMAIL_IN_TEXT.findall(_ESCAPE.sub(" ", text)))
    if len(text) < 1000:  # people, not tools, put spaces into an identifier
        keys.update(map(bytes.__add__, tokens, tokens[1:]))
        keys.update(_tokens(_BETWEEN_DIGITS.sub("", text)))
    return keys


def _tokens(text: str) -> list[bytes]:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    if "\\" in text:
        text = _ESCAPE.sub(" ", text)
    return text.encode(errors="replace").lower().translate(_SPACE_FOR_OTHERS).split()


class IdentifierIndex(ValueIndex):
    values_in = keys_in
