import pytest

from evalkit.suites import load_suite
from tests.support.suites import call_all, mistakes, with_code, write_suite

BOOKING = '''
    from __future__ import annotations
    import datetime, functools
    from os.path import join
    from typing import Annotated, Literal
    from pydantic import BaseModel, Field

    class Guest(BaseModel):
        title: str

    def book(day: datetime.date, guest: Guest, /, json: Literal["a", "b"] = "a",
             seats: Annotated[int, Field(ge=1)] = 1, note: str | None = None) -> dict:
        """Book a table.

        Args:
            day: The day of the
                visit.
        """
        return {"weekday": day.isoweekday(), "day": day, "guest": guest, "seats": seats}

    @functools.cache
    def cached(word: str) -> str:
        return word

    def untyped(x): ...
    def _private(x: int): ...
    def main(): ...
'''


def test_the_definition_comes_from_the_signature_and_docstring(tmp_path):
    suite = load_suite(with_code(tmp_path, BOOKING))
    book, cached = suite.setup.tools
    assert (book.name, book.description, cached.name) == ("book", "Book a table.", "cached")
    assert book.parameters["required"] == ["day", "guest"]
    assert book.parameters["properties"] == {
        "day": {"type": "string", "format": "date", "description": "The day of the visit."},
        "guest": {"$ref": "#/$defs/Guest"},
        "json": {"type": "string", "enum": ["a", "b"], "default": "a"},
        "seats": {"type": "integer", "minimum": 1, "default": 1},
        "note": {"type": ["string", "null"]},
    }
    assert book.parameters["$defs"]["Guest"]["properties"] == {"title": {"type": "string"}}
    assert suite.warnings == [
        f"{tmp_path}/tools.py:25: untyped has no type hints, so it is not a tool; "
        "`__all__` can list the tools"
    ]


def test_arguments_arrive_as_the_declared_types(tmp_path):
    sound = {"day": "2030-01-15", "guest": {"title": "Dr"}}
    good, bad = call_all(
        load_suite(with_code(tmp_path, BOOKING)), ("book", sound), ("book", sound | {"seats": 0})
    )
    assert good.text == '{"weekday":2,"day":"2030-01-15","guest":{"title":"Dr"},"seats":1}'
    assert bad.status == "error"
    assert "seats" in bad.text


def test_a_frameworks_tool_object_gives_up_its_function(tmp_path):
    pytest.importorskip("pydantic_ai")
    code = "from pydantic_ai import Tool\n@Tool\ndef double(n: int) -> int:\n    return 2 * n\n"
    assert call_all(load_suite(with_code(tmp_path, code)), ("double", {"n": 4}))[0].text == "8"


def test_a_frameworks_tool_goes_by_the_name_that_its_agent_uses(tmp_path):
    pytest.importorskip("pydantic_ai")
    code = "from pydantic_ai import Tool\ndef _one() -> int:\n    return 1\ntool = Tool(_one, name='count')\n"
    assert call_all(load_suite(with_code(tmp_path, code)), ("count", {}))[0].text == "1"


def test_each_suite_imports_its_own_neighbours_and_hashes_them(tmp_path):
    suites = []
    for word in ("first", "second"):
        code = "from neighbour import WORD\ndef say() -> str:\n    return WORD\n"
        files = {"tools.py": code, "neighbour.py": f"WORD = {word!r}"}
        suites.append(load_suite(write_suite(tmp_path / word, "execute: all", tools="tools.py", files=files)))
    assert [call_all(suite, ("say", {}))[0].text for suite in suites] == ["first", "second"]
    assert suites[0].hashes["tool code"] != suites[1].hashes["tool code"]


def test_a_file_in_a_package_may_import_relatively(tmp_path):
    code = "from .words import WORD\ndef say() -> str:\n    return WORD\n"
    files = {"tools.py": code, "words.py": "WORD = 'hi'", "__init__.py": ""}
    suite = load_suite(write_suite(tmp_path / "some_shop", "execute: all", tools="tools.py", files=files))
    assert call_all(suite, ("say", {}))[0].text == "hi"


@pytest.mark.parametrize(
    ("code", "tools", "message"),
    [
        ("\nimport nowhere", "tools.py", "tools.py:2: cannot be imported: ModuleNotFoundError"),
        ("def f(:", "tools.py", "tools.py:1: cannot be imported: SyntaxError"),
        ("raise SystemExit(4)", "tools.py", "tools.py:1: cannot be imported: SystemExit: 4"),
        ("class Shop: ...", "tools.py", "for a class, write tools.py:Shop"),
        ("class Shop: ...", "tools.py:Shoop", "did you mean 'Shop'?"),
        ("class Db: ...\ndef f(db: Db): ...", "tools.py", "tools.py:2: f cannot be a tool"),
        ("class A:\n def __init__(s, db): ...\n def f(s): ...", "tools.py:A", "but needs db"),
        ("", "absent.py", "absent.py: cannot be read"),
    ],
)
def test_a_file_that_gives_no_tools_says_why(tmp_path, code, tools, message):
    (found,) = mistakes(with_code(tmp_path, code, tools=tools))
    assert message in found
