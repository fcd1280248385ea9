"""The Python examples in the docs, each page's in order, in a copy of the example folder."""

import re
import shutil
import sys
from pathlib import Path

import pytest

import evalkit

ROOT = Path(__file__).parents[2]


@pytest.fixture
def page(stand_in, tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "examples" / "orders", tmp_path / "orders")
    own = [file.stem for file in folder.glob("*.py")]
    stand_in.strict = False
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)

    def run(name):
        names = {}
        for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / name).read_text(), re.DOTALL):
            exec(block, names)
        return names

    yield run
    for name in own:
        sys.modules.pop(name, None)


def test_agents(page):
    run = evalkit.run(".", page("agents.md")["answer"], repetitions=1)
    assert [scored.scores.outcome for scored in run] == ["pass", "pass"]


def test_production(page):
    assert page("production.md")["response"].choices[0].message.tool_calls[0].function.name == "order_status"


def test_python(page):
    names = page("python.md")
    assert names["change"].verdict == "within_noise"
    assert names["frame"]["passed"].tolist() == [1] * 4
    assert names["test_orders"].pytestmark[0].args == ("case_id", ["status", "cancel"])
