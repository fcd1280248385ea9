"""Builds small suites on disk."""

import asyncio
import json
from textwrap import dedent

import pytest

from evalkit.records import BadInputError
from evalkit.suites import load_suite

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
SHIP = {
    "zip": TEXT,
    "country": TEXT,
    "version": TEXT,
    "day": TEXT,
    "count": NUMBER,
    "gift": {"type": "boolean"},
    "codes": {"type": "array", "items": TEXT},
    "address": {"$ref": "#/$defs/Address"},
}
DEFS = {"Address": {"type": "object", "properties": {"zip": {"anyOf": [TEXT, {"type": "null"}]}}}}
TOOLS = [
    {"name": "ship", "parameters": {"type": "object", "properties": SHIP, "$defs": DEFS}},
    {"name": "get_order", "parameters": {"type": "object", "properties": {"order_id": TEXT}}},
    {"name": "refund", "description": "Pays back. Call get_order first."},
]
ONE_CASE = "- {id: one, input: {user_message: Hello}}\n"


def write_suite(folder, more="", *, tools="tools.json", cases="cases.yaml", files=None):
    """`more` starts on line 3 of suite.yaml."""
    folder.mkdir(exist_ok=True)
    suite = f"tools: {tools}\ncases: {cases}\n{dedent(more)}"
    usual = {"suite.yaml": suite, "tools.json": json.dumps(TOOLS), "cases.yaml": ONE_CASE}
    for name, text in (usual | (files or {})).items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
    return folder


def with_cases(folder, text, name="cases.yaml"):
    return write_suite(folder, cases=name, files={name: text})


def with_code(folder, code, more="execute: all", tools="tools.py"):
    return write_suite(folder, more, tools=tools, files={"tools.py": code})


def mistakes(folder):
    """The lines of the error that loading gives, without the folder's path."""
    with pytest.raises(BadInputError) as caught:
        load_suite(folder)
    return str(caught.value).replace(f"{folder}/", "").splitlines()


def call_all(suite, *calls, timeout=10):
    """The results of (name, arguments) calls made one after another in one turn."""

    async def run():
        async with suite.open() as toolbox:
            session = toolbox.session(suite.cases[0])
            return [await session.call(name, arguments, timeout) for name, arguments in calls]

    return asyncio.run(run())
