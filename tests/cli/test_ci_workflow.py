"""The commands of docs/ci.md, as written there."""

import re
import shlex
from pathlib import Path

from tests.support.shop import write_shop

PAGE = Path(__file__).parents[2] / "docs/ci.md"


def test_the_documented_workflow_runs(shop, stand_in, tmp_path):
    write_shop(tmp_path / "evals")
    commands = re.findall(r"^\s*(?:- run: )?evalkit (.*?)(?: >>.*)?$", PAGE.read_text(), re.MULTILINE)
    baseline, gate, markdown, html = map(shlex.split, commands)
    assert shop(*baseline) == 0
    assert shop(*gate) == 1
    assert "FAIL passed at least 80%" in shop.stdout
    assert "PASS no regression from the baseline" in shop.stdout
    assert shop(*markdown) == 0
    assert "| passed | 66.7% | 66.7% |" in shop.stdout
    assert shop(*html) == 0
    assert sorted(file.name for file in (tmp_path / "results").iterdir()) == ["junit.xml", "report.html"]
