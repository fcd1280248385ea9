"""Cases as spreadsheets and chats save them."""

import datetime
import io

import openpyxl
import pytest

from evalkit.records import BadInputError
from evalkit.suites import load_suite
from tests.support.suites import with_cases

ROWS = [["id", "user_message", "expected_tool"], ["a", "Café “noir”, 5 €", "ship"], ["b", "Hi", "none"]]
TEXT = "".join("\t".join(row) + "\r\n" for row in ROWS)


def workbook(merge=None, **sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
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


def test_a_cell_that_is_merged_down_counts_in_each_row(tmp_path):
    suite = load_suite(with_cases(tmp_path, workbook("C2:C3", cases=ROWS), "cases.xlsx"))
    assert [case.expected_calls[0].name for case in suite.cases] == ["ship", "ship"]


@pytest.mark.parametrize(
    ("cell", "merge", "cause"),
    [
        ("=C2", None, "C4 is a formula with no saved value"),
        ("#REF!", None, "C4 holds the error #REF!"),
        ("ship", "B4:C4", "B4:C4 is merged across columns"),
    ],
)
def test_a_cell_whose_value_cannot_be_told_is_refused(tmp_path, cell, merge, cause):
    data = workbook(merge, cases=[*ROWS, ["c", "Send it", cell]])
    with pytest.raises(BadInputError, match=f"cases.xlsx:4: expected_tool: {cause}"):
        load_suite(with_cases(tmp_path, data, "cases.xlsx"))


def test_a_workbooks_typed_cells_and_further_sheets(tmp_path):
    header = ["id", "user_message", "expected_error", "max_risk", "reply_contains"]
    data = workbook(one=[header, [1, "Hi", True, 2, datetime.date(2030, 1, 15)]], two=ROWS)
    suite = load_suite(with_cases(tmp_path, data, "cases.xlsx"))
    (case,) = suite.cases
    assert (case.id, case.expected_error, case.context.max_risk) == ("1", True, 2)
    assert case.reply_contains == ["2030-01-15"]
    assert "left out: the sheet 'two'" in suite.warnings[0]
