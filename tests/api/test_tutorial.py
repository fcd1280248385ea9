"""The tutorial is followed word for word: its files are written, its commands run, its output checked."""

import re
import shlex
import shutil
import sys
from pathlib import Path

from evalkit.cli import main
from tests.support.helpdesk import Clerk, HelpdeskModel

ROOT = Path(__file__).parents[2]


def run(command):
    program, *words = shlex.split(command.replace("$EVALKIT", ROOT.as_posix()))
    if program == "evalkit":
        return main(words)
    for file in words[:-1]:
        shutil.copy(file, words[-1])
    return 0


def patch(diff):
    header, *lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
    file = Path(header.split()[1])
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_the_tutorial_goes_as_it_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("HELPDESK_DB", "")
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)
    statuses, output = [], ""
    with HelpdeskModel(Clerk(), strict=False) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        for language, text in blocks:
            if language == "sh":
                statuses.append(max(map(run, text.splitlines())))
                output = "".join(capsys.readouterr())
            elif language == "text":
                for line in text.splitlines():
                    assert " ".join(line.split()) in " ".join(output.split()), output
            elif language == "diff":
                patch(text)
            else:
                Path(text.split()[1]).write_text(text)
    assert statuses == [0, 1, 0, 0, 0, 1]
