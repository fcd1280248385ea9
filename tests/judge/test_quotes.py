import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.judge.quotes import Quotable


@pytest.mark.parametrize(
    ("text", "quotation"),
    [
        ("It is at the **Leeds**  depot.", "at the leeds depot"),
        ('{"id":1,"status":"open","n":2}', '{"status": "open"}'),
        (json.dumps(json.dumps({"city": "Málaga\nSpain"})), "Málaga Spain"),
        ('"line one\\nline two"', "line one\nline two"),
        ("line one\nline two", "line one\\nline two"),
        ("if a \\u003c b", "a < b"),
        (json.dumps("C:\\new\\table.csv"), "C:\\new\\table.csv"),
        ("See [the guide](https://example.org/a) for more", "See the guide for more"),
        ("It’s “done” – really", 'It\'s "done" - really'),
        ("| north | 112 |\n| south | 431 |", "south 431"),
        ("[100,200,300]", "200, 300"),
        ('{"hits":[]}', "[]"),
        ("> first\n> second", "first second"),
        ("The order shipped on Monday and arrives on Friday", "The order ... arrives on Friday"),
        ("订单已经取消了", "已经取消"),
        ("주문이 취소되었습니다", "취소"),
    ],
)
def test_a_loose_copy_is_found(text, quotation):
    assert Quotable(text).contains(quotation)


@pytest.mark.parametrize(
    ("text", "quotation"),
    [
        ("It is at the Leeds depot", "at the Bristol depot"),
        ("It is not closed", "It is closed"),
        ("It was disclosed", "closed"),
        ("42 units", "2 units"),
        ("total 4.5", "total 4"),
        ("total 4.5", "total 45"),
        ("total 1,250", "total 1,520"),
        ("काम पूरा", "कम पूरा"),
        ("balance 250", "balance -250"),
        ("balance: -250", "balance: 250"),
        ("costs $5", "costs €5"),
        ("a != b", "a = b"),
        ("first then second", "second ... first"),
        ("anything", ""),
        ("[1]", "[]"),
        ("anything...", "..."),
    ],
)
def test_invented_text_is_not(text, quotation):
    assert not Quotable(text).contains(quotation)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text("abé9<\"'*", min_size=1).map("x".__add__), min_size=1), st.integers(0, 3), st.data())
def test_any_run_of_words_is_found_however_often_the_text_was_encoded(words, encodings, data):
    text = "\n".join(words)
    for _ in range(encodings):
        text = json.dumps(text)
    start = data.draw(st.integers(0, len(words) - 1))
    assert Quotable(text).contains(" ".join(words[start:]))
    assert not Quotable(text).contains(" ".join([*words[start:], "z"]))
