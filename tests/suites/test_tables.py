"""Cases as spreadsheets and chats save them."""

import datetime
import io

import openpyxl
import pytest

from evalkit.suites import load_suite
from tests.support.suites import with_cases

ROWS = [["id", "user_message", "expected_tool"], ["a", "Café “noir”, 5 €", "ship"], ["b", "Hi", "none"]]
TEXT = "".join("\t".join(row) + "\r\n" for row in ROWS)


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


FILES = {
    "windows.csv": TEXT.replace("\t", ";").encode("cp1252"),
    "unicode.txt": TEXT.encode("utf-16"),
    "book.xlsx": workbook(cases=[["My cases"], [], *ROWS]),
    "fenced.csv": f"Here they are:\n\n```csv\n{TEXT}```\nAnything else?\n".encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_each_form_gives_the_same_cases(tmp_path, name):
    suite = load_suite(with_cases(tmp_path, FILES[name], name))
    read = [(case.id, case.input.user_message, len(case.expected_calls)) for case in suite.cases]
    assert read == [("a", "Café “noir”, 5 €", 1), ("b", "Hi", 0)]
    assert ["windows-1252" in warning for warning in suite.warnings] == [True] * (name == "windows.csv")


def test_a_fence_inside_a_cell_is_text(tmp_path):
    text = 'id,user_message\na,"Run:\n```\nls\n```"\nb,Hi'
    first, _ = load_suite(with_cases(tmp_path, text, "cases.csv")).cases
    assert first.input.user_message == "Run:\n```\nls\n```"


def test_a_workbooks_typed_cells_and_further_sheets(tmp_path):
    header = ["id", "user_message", "expected_error", "max_risk", "reply_contains"]
    data = workbook(one=[header, [1, "Hi", True, 2, datetime.date(2030, 1, 15)]], two=ROWS)
    suite = load_suite(with_cases(tmp_path, data, "cases.xlsx"))
    (case,) = suite.cases
    assert (case.id, case.expected_error, case.context.max_risk) == ("1", True, 2)
    assert case.reply_contains == ["2030-01-15"]
    assert "left out: the sheet 'two'" in suite.warnings[0]
