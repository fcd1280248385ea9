import socket
import subprocess
import sys
from pathlib import Path

import pytest

from evalkit.suites import load_suite
from tests.support.suites import call_all, mistakes, write_suite

SERVER = Path(__file__).parents[1] / "support" / "mcp_server.py"
CASE = "- {id: one, input: {user_message: Hi}, expected_tool_call: {name: notes.read, arguments: {key: 007}}}"


def test_a_stdio_server(tmp_path, monkeypatch):
    monkeypatch.setenv("NOTES_TOKEN", "sesame")
    source = f"{{command: python, args: ['{SERVER}'], env: {{TOKEN: '${{NOTES_TOKEN}}'}}}}"
    policy = "policy: {notes/delete: {roles: [admin]}}"
    suite = load_suite(write_suite(tmp_path, policy, tools=source, files={"cases.yaml": CASE}))
    assert list(suite.setup.tools_by_name) == ["notes_read", "notes_delete", "fail", "hang", "die"]
    assert list(suite.setup.policy) == ["notes_delete"]
    assert suite.cases[0].expected_tool_call.data() == {"name": "notes_read", "arguments": {"key": "007"}}

    names = ["notes_delete", "fail", "hang", "notes_read", "die", "notes_read"]
    delete, fail, hang, read, die, after = call_all(suite, *((name, {}) for name in names), timeout=2)
    assert delete.source == "placeholder"
    assert (fail.status, fail.text) == ("error", "no such note")
    assert hang.status == "timeout"
    assert read.text == "sesame: fail hang notes.read"
    assert die.status == after.status == "error"


def test_structured_content_is_kept_and_the_flag_alone_makes_an_error(tmp_path):
    suite = load_suite(write_suite(tmp_path, tools=f"{{command: python, args: ['{SERVER}']}}"))
    (result,) = call_all(suite, ("notes_read", {"key": "log"}))
    assert result.status == "ok"
    assert "ERROR lines found" in result.text and "sda7" in result.text


def test_an_http_server_and_its_going_away(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        process = subprocess.Popen([sys.executable, SERVER, str(descriptor)], pass_fds=[descriptor])
    try:
        source = f"{{url: 'http://127.0.0.1:{port}/mcp?key=hunter2', headers: {{x-token: sesame}}}}"
        suite = load_suite(write_suite(tmp_path, "execute: [notes/delete]", tools=source))
        assert suite.setup.tools[0].origin == f"MCP server 127.0.0.1:{port}"
        delete, die, after = call_all(suite, ("notes_delete", {}), ("die", {}), ("notes_read", {}))
    finally:
        process.kill()
        process.wait()
    assert delete.text == "sesame: notes/delete"
    assert die.status == after.status == "error"
    assert "hunter2" not in die.text + after.text


def test_a_server_that_cannot_start_is_quoted(tmp_path):
    folder = write_suite(tmp_path, tools="{command: python broken.py}", files={"broken.py": "import nowhere"})
    (message,) = mistakes(folder)
    assert message.startswith("suite.yaml:1: MCP server python failed")
    assert "No module named 'nowhere'" in message


def test_an_unset_variable_is_named(tmp_path):
    (message,) = mistakes(write_suite(tmp_path, tools="{command: python, env: {A: '${NOT_SET_HERE}'}}"))
    assert "NOT_SET_HERE is not set" in message


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ('{command: "python \'server.py"}', "No closing quotation"),
        ("{command: ' '}", "either a command or a url"),
        ("{url: 'http://[127.0.0.1/mcp'}", "Invalid IPv6 URL"),
        ("'http://[127.0.0.1/mcp'", "Invalid IPv6 URL"),
    ],
)
def test_a_command_or_address_that_cannot_be_read(tmp_path, source, cause):
    (message,) = mistakes(write_suite(tmp_path, tools=source))
    assert message.startswith("suite.yaml:1: ")
    assert cause in message
