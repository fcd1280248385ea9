"""The secrets that this process knows of, and their removal from whatever is recorded or shown."""

import base64
import json
import logging
import operator
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus, unquote, unquote_plus

T = TypeVar("T")

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?(?![A-Z])"
    r"|(?<![A-Z])(PASS|PAT|AUTH|AUTHORIZATION|COOKIE|SIG|SIGNATURE)(?![A-Z])|_PWD(?![A-Z])"
)
_NO_SECRET_NAME = re.compile(
    r"[_-](FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|NAME|USER|USERNAME|TYPE|MODEL?|METHOD|PREFIX|HOST|DOMAIN)$"
    r"|(SORT|PARTITION|FOREIGN|CACHE|PROJECT|PUBLIC)_KEY$"
)
"""TOKEN_FILE says where a secret is, and SORT_KEY is another kind of key."""
_URL = re.compile(r"(?<=\w)://(?:(?P<user_info>[^/?#\s]*)@)?[^?#\s]*(?:\?(?P<query>[^#\s]*))?")
_ORDINARY = re.compile(r"[A-Z]?[a-z]{1,11}|[A-Z]{1,12}|[\d.]{1,7}|.{0,5}", re.DOTALL)
"""A word, a short number, or very few characters. Replacing those would damage ordinary text."""
_PLAIN_PARAMETER = re.compile(r"[A-Za-z_.,/-]{1,15}|[\d.-]{1,10}(-?[a-z]+)?|(?i:utf-?8\w*)")
"""Such as `sslmode=verify-full` or `api-version=2025-04-01-preview`."""
_PASSWORD_PAIR = re.compile(r"(?i)\b(?:password|pwd|accountkey)=([^;&\s]+)")
"""As in a database's connection string."""
_RANDOM = re.compile(r"\d|[a-z][A-Z]")
_SHORTEST_PART = 12
"""Text that was cut in the middle of a secret is redacted when this much of the secret's start is left."""

_registered: set[str] = set()


def register(*values: str) -> None:
    """Treat values as secret for the rest of the process: a key, or a header such as `Bearer abc`."""
    for value in values:
        _registered.update(_credentials(value))


def register_url(url: str) -> None:
    """Treat the user-info and query values of any URL in this text as secret."""
    _registered.update(_in_urls(url))


def register_named(values: Mapping[str, str]) -> None:
    """Treat headers or variables as the environment is treated: secret when their name says so."""
    _registered.update(_in_named(values.items()))


def redact(text: str) -> str:
    """The text without any secret that is known now. For many texts, make one `Redactor`."""
    return Redactor().text(text) if text else text


class Redactor:
    """Replaces the secrets that are known when it is made: those of the environment, and those registered.

    Each is also found as it looks inside JSON, a `repr` or a URL.
    """

    def __init__(self) -> None:
        self._forms = _forms_by_start(tuple(os.environ.items()), frozenset(_registered))

    def text(self, text: str) -> str:
        """The same object when it holds no secret."""
        spans = []
        for start, forms in self._forms.items():
            position = text.find(start)
            while position >= 0:
                length = max(_matched(text, position, form) for form in forms)
                if length:
                    spans.append((position, position + length))
                position = text.find(start, position + 1)
        if not spans:
            return text
        pieces, done = [], 0
        for begin, end in sorted(spans):
            if begin >= done:
                pieces += [text[done:begin], REDACTED]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def data(self, value: T) -> T:
        """JSON data or a record, with all its text redacted. Parts that hold no secret are not copied.

        A field that its record does not store, such as a turn's `setup`, is left as it is.
        """
        return self._walk(value) if self._forms else value

    def _walk(self, value: Any) -> Any:
        if not value or isinstance(value, int | float | bytes):
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            keys, items = list(value), list(value.values())
            new_keys, new_items = self._walk(keys), self._walk(items)
            if new_keys is keys and new_items is items:
                return value
            return dict(zip(new_keys, new_items, strict=True))
        kind: Any = type(value)
        if names := _stored_fields(kind):
            changed = {}
            for name in names:
                old = getattr(value, name)
                new = self._walk(old)
                if new is not old:
                    changed[name] = new
            return value.but(**changed) if changed else value
        if isinstance(value, Collection):
            items = [self._walk(item) for item in value]
            if any(map(operator.is_not, items, value)):
                return kind(items)
        return value


@cache
def _stored_fields(kind: Any) -> list[str]:
    """A record's fields; none for any other type."""
    fields = getattr(kind, "model_fields", {})
    return [name for name, field in fields.items() if not field.exclude]


class RedactingFormatter(logging.Formatter):
    """Redacts each log line, its traceback included."""

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def _matched(text: str, position: int, form: str) -> int:
    """How much of a secret stands at this position: all of it, a start that was cut off, or nothing."""
    if text.startswith(form, position):
        return len(form)
    length = 0
    while text[position + length : position + length + 1] == form[length]:
        length += 1
    # A secret may begin with ordinary words, so a start counts only if it looks random and nothing goes on.
    goes_on = text[position + length : position + length + 1].isalnum()
    return length if _RANDOM.search(form[:length]) and not goes_on else 0


@lru_cache(maxsize=4)
def _forms_by_start(
    environment: tuple[tuple[str, str], ...], registered: frozenset[str]
) -> dict[str, set[str]]:
    """Every written form of every secret, under its first characters."""
    by_start: dict[str, set[str]] = {}
    for secret in {*_in_named(environment), *registered}:
        if not _ORDINARY.fullmatch(secret) and secret not in REDACTED:
            for form in _written_forms(secret):
                by_start.setdefault(form[:_SHORTEST_PART], set()).add(form)
    return by_start


def _written_forms(secret: str) -> set[str]:
    raw = os.fsencode(secret)
    in_json = json.dumps(secret)[1:-1]
    return {
        secret,
        " ".join(secret.split()),
        in_json,
        in_json.replace("/", "\\/"),
        json.dumps(in_json)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        repr(secret)[1:-1],
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
    }


def _in_named(values: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in values:
        name = name.upper()
        yield from _in_urls(value)
        yield from _PASSWORD_PAIR.findall(value)
        if name.endswith("HEADERS"):  # `name=value,name=value`, or a line for each
            headers = re.findall(r'([\w-]+)"?\s*[=:]\s*"?([^,"\n]+)', value)
            yield from _in_named((header, unquote(text)) for header, text in headers)
        elif _SECRET_NAME.search(name) and not _NO_SECRET_NAME.search(name) and not _is_path(value):
            yield from _credentials(value)


def _is_path(value: str) -> bool:
    """Such as the file that GOOGLE_APPLICATION_CREDENTIALS names."""
    return os.path.isabs(value) and os.path.exists(value)  # noqa: PTH110, PTH117 - Path raises for a long key


def _credentials(value: str) -> Iterator[str]:
    """The value itself; of `Bearer abc`, only the part that is secret."""
    scheme, _, rest = value.strip().partition(" ")
    has_scheme = bool(rest) and scheme.lower() in ("bearer", "basic", "token")
    yield rest.strip() if has_scheme else value.strip()


def _in_urls(text: str) -> Iterator[str]:
    for url in _URL.finditer(text):
        if user_info := url["user_info"]:
            # `admin:letmein` is two ordinary words, but together they are a secret.
            for part in (user_info, *user_info.split(":", 1)):
                yield from (part, unquote(part))
            yield base64.b64encode(os.fsencode(unquote(user_info))).decode()  # as a Basic header has it
        for parameter in (url["query"] or "").split("&"):
            name, _, value = parameter.partition("=")
            if value and _SECRET_NAME.search(name.upper()) and _ORDINARY.fullmatch(value):
                yield parameter
            elif _SECRET_NAME.search(name.upper()) or not _PLAIN_PARAMETER.fullmatch(value):
                yield from (value, unquote_plus(value))
