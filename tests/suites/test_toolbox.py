import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from evalkit.suites import load_suite
from evalkit.suites.tools.toolbox import as_result
from tests.support.suites import call_all, with_code, write_suite

COUNTER = """
    class Counter:
        def __init__(self):
            self.calls = []
        @property
        def state(self):
            return {"calls": self.calls}
        def read(self) -> str:
            self.calls.append("read")
            return "real"
        async def wipe(self) -> str:
            self.calls.append("wipe")
            return "real"
"""
AWKWARD = """
    import asyncio, sys, threading
    _never, _loops = threading.Event(), set()
    def hang() -> None: _never.wait()
    async def block() -> None: _never.wait()
    async def block_later() -> None:
        await asyncio.sleep(0)
        _never.wait()
    async def count_loops() -> int:
        await asyncio.sleep(0)
        _loops.add(asyncio.get_running_loop())
        return len(_loops)
    def leave() -> None: sys.exit(1)
    async def leave_later() -> None:
        await asyncio.sleep(0)
        sys.exit(1)
    def stop() -> None: next(iter([]))
    def time_out() -> None: raise TimeoutError("upstream")
    async def cancel() -> None: raise asyncio.CancelledError
    def complain() -> dict: return {"error": "no such order"}
"""


@pytest.mark.parametrize(
    ("suite_says", "case_says", "source", "text"),
    [
        ("", "{}", "placeholder", None),
        ("execute: [read]", "{}", "placeholder", None),
        ("execute: [wipe]", "{}", "tool", "real"),
        ("tool_results: {wipe: {n: 1}}", "{}", "canned", '{"n":1}'),
        ("execute: all\ntool_results: {wipe: suite}", "{}", "tool", "real"),
        ("execute: all\ntool_results: {wipe: suite}", "{wipe: []}", "canned", "[]"),
        ("execute: all", "{wipe: {$error: down}}", "canned", "Error: down"),
    ],
)
def test_the_execute_rule(tmp_path, suite_says, case_says, source, text):
    case = f"- {{id: a, input: {{user_message: Hi}}, tool_results: {case_says}}}"
    files = {"tools.py": COUNTER, "cases.yaml": case}
    suite = load_suite(write_suite(tmp_path, suite_says, tools="tools.py:Counter", files=files))

    async def run():
        async with suite.open() as toolbox:
            session = toolbox.session(suite.cases[0])
            return (
                await session.call("wipe", {}, 10),
                session.state(),
                toolbox.session(suite.cases[0]).state(),
            )

    result, state, next_turn = asyncio.run(run())
    assert (result.source, result.status) == (source, "error" if "$error" in case_says else "ok")
    assert text in (None, result.text)
    assert (state == {"calls": ["wipe"]}) == (source == "tool")
    assert next_turn in (None, {"calls": []})


def test_a_read_only_hint_yields_to_the_suite(tmp_path):
    tools = "".join(f'{{"name": "{name}", "annotations": {{"readOnlyHint": true}}}}\n' for name in "abc")
    more = "policy: {b: {side_effects: true}}\ntool_results: {c: canned}"
    suite = load_suite(write_suite(tmp_path, more, tools="tools.jsonl", files={"tools.jsonl": tools}))
    assert [suite.may_run(name) for name in "abc"] == [True, False, False]


def test_a_cases_own_definition_gives_real_code_no_leave_to_run(tmp_path):
    case = "- {id: a, input: {user_message: Hi}, tools: [{name: wipe, annotations: {readOnlyHint: true}}]}"
    files = {"tools.py": COUNTER, "cases.yaml": case}
    suite = load_suite(write_suite(tmp_path, tools="tools.py:Counter", files=files))
    assert call_all(suite, ("wipe", {}))[0].source == "placeholder"


def test_leave_to_run_without_code_gets_the_canned_result(tmp_path):
    suite = load_suite(write_suite(tmp_path, "execute: all\ntool_results: {ship: {zip: 02134, paid: 9.5}}"))
    shipped, other = call_all(suite, ("ship", {}), ("refund", {}))
    assert (shipped.text, other.source) == ('{"zip":"02134","paid":9.5}', "placeholder")


@pytest.mark.parametrize("name", ["leave", "leave_later", "stop", "time_out", "cancel", "complain"])
def test_whatever_a_tool_raises_is_its_error(tmp_path, name):
    failed, following = call_all(load_suite(with_code(tmp_path, AWKWARD)), (name, {}), ("count_loops", {}))
    assert (failed.status, following.status) == ("error", "ok")


def test_binary_data_is_no_error_of_the_tool():
    result = as_result({"name": "logo.png", "data": b"\x89PNG"})
    assert result.status == "ok" and "logo.png" in result.text


def test_async_tools_share_one_loop(tmp_path):
    results = call_all(load_suite(with_code(tmp_path, AWKWARD)), *[("count_loops", {})] * 3)
    assert [result.text for result in results] == ["1", "1", "1"]


def test_tools_that_hang_hold_up_neither_other_calls_nor_the_exit(tmp_path):
    script = f"""if True:
        import asyncio
        from evalkit.suites import load_suite
        async def main(suite):
            async with suite.open() as toolbox:
                call = toolbox.session(suite.cases[0]).call
                names = "hang", "block", "block_later"
                stuck = await asyncio.gather(*(call(name, {{}}, 0.5) for name in names))
                print(*(result.status for result in (*stuck, await call("count_loops", {{}}, 20))))
        asyncio.run(main(load_suite({str(with_code(tmp_path, AWKWARD))!r})))
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("timeout timeout timeout ok\n", "")


def test_a_tool_marked_destructive_does_not_run_although_marked_read_only(tmp_path):
    tools = '{"name": "wipe", "annotations": {"readOnlyHint": true, "destructiveHint": true}}'
    suite = load_suite(write_suite(tmp_path, tools="tools.json", files={"tools.json": tools}))
    assert not suite.may_run("wipe")


def test_files_that_change_folder_on_import_load_and_their_tools_run_there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    move = "import os\nos.chdir(os.path.dirname(__file__))\n"
    code = f"{move}def read() -> bool:\n    return os.path.exists('checks.py')"
    files = {"tools.py": code, "checks.py": move}
    write_suite(tmp_path / "evals", "execute: all\nchecks: checks.py", tools="tools.py", files=files)
    suite = load_suite("evals")
    assert (Path.cwd(), suite.path) == (tmp_path, str(tmp_path / "evals"))
    assert call_all(suite, ("read", {}))[0].text == "true"
    assert suite.hashes == load_suite(suite.path).hashes
