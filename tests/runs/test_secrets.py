"""The secrets that evalkit knows reach nothing that it stores, shows or sends to the judge."""

import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit._util import secrets
from evalkit._util.secrets import Redactor, redact
from evalkit._util.text import one_line
from evalkit.records import Call, Exchange, Result, Step, Turn
from tests.support.shop import TOOLS, write_shop

KEY = 'k3y/with"odd+chars é-0123456789'
LEAKING_CHECK = """
import os
from evalkit.stages import check, failed

@check("grounding")
def leaks(context):
    return failed("leak", "Asked with " + os.environ["SHOP_TOKEN"])
"""


@pytest.fixture(autouse=True)
def nothing_registered(monkeypatch):
    monkeypatch.setattr(secrets, "_registered", set())


@pytest.mark.parametrize("name", ["OPENAI_API_KEY", "GH_TOKEN", "client_secret", "PGPASSWORD", "DB_PASS"])
@pytest.mark.parametrize("write", [str, repr, json.dumps, quote, lambda key: json.dumps(json.dumps(key))])
def test_a_secret_variable_is_redacted_however_it_is_written(monkeypatch, name, write):
    monkeypatch.setenv(name, KEY)
    assert (
        redact(f"denied: {write(KEY)}.").translate({ord(mark): None for mark in "\"'\\"})
        == "denied: [redacted]."
    )


@pytest.mark.parametrize(
    ("name", "value", "left"),
    [
        ("OPENAI_BASE_URL", "https://bob:letmein@x.test/v1", "https://[redacted]@x.test/v1"),
        ("OPENAI_BASE_URL", "https://x.test/v1?code=a1b2c3d4e5", "https://x.test/v1?code=[redacted]"),
        (
            "OPENAI_BASE_URL",
            "https://x.test/?key=abc&api-version=2025-04-01",
            "https://x.test/?[redacted]&api-version=2025-04-01",
        ),
        ("DSN", "host=db password=s3cr3t-pw", "host=db password=[redacted]"),
        (
            "OTLP_HEADERS",
            "authorization=Bearer abc123def,team=blue-42",
            "authorization=Bearer [redacted],team=blue-42",
        ),
    ],
)
def test_only_the_secret_part_of_a_value_goes(monkeypatch, name, value, left):
    monkeypatch.setenv(name, value)
    assert redact(value) == left


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_API_KEY", "none"),
        ("OPENAI_API_KEY", "ollama"),
        ("DB_PASSWORD", "password"),
        ("MAX_TOKENS", "100000"),
        ("SORT_KEY", "order_status"),
        ("TOKEN_FILE", "/run/shop/token"),
        ("GOOGLE_APPLICATION_CREDENTIALS", __file__),
    ],
)
def test_ordinary_text_is_left_alone(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert redact(f"It says {value}.") == f"It says {value}."


def test_a_secret_that_was_cut_short_is_still_redacted_but_not_the_words_it_starts_with():
    secrets.register("Bearer sk-live-a1B2c3D4e5F6g7H8i9J0", "customer-service-9f8e7d")
    assert redact(one_line("Refused sk-live-a1B2c3D4e5F6g7H8i9J0", 28)) == "Refused [redacted]…"
    assert redact("Ask customer-service.") == "Ask customer-service."


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(["abc-123-xyz", "123-xyz-789", "abc-", "-789", " ", "x"]), max_size=8))
def test_no_secret_survives_among_others_that_overlap_it(pieces):
    secrets.register("abc-123-xyz", "123-xyz-789")
    text = redact("".join(pieces))
    assert "abc-123-xyz" not in text and "123-xyz-789" not in text and redact(text) == text


def test_a_record_is_copied_only_where_it_holds_a_secret():
    secrets.register(KEY)
    clean = Step(text="Hello")
    leaking = Step(calls=[Call(name="look", result=Result(text=KEY))])
    turn = Turn(steps=[clean, leaking], history=[Exchange(user=KEY)], state={KEY: [KEY]})
    redacted = Redactor().data(turn)
    assert "0123456789" not in redacted.model_dump_json() and redacted.steps[0] is clean
    assert turn.calls[0].result.text == KEY


def test_no_secret_in_a_tools_error_or_a_checks_words_gets_anywhere(shop, stand_in, monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_TOKEN", "shop-t0ken-98765")
    monkeypatch.setenv("DATABASE_URL", "postgres://app:pw-55443322@db/shop")
    write_shop(shop.suite, checks="checks.py", system_prompt="Sign with shop-t0ken-98765.")
    (shop.suite / "checks.py").write_text(LEAKING_CHECK)
    raising = 'raise OSError(os.environ["OPENAI_API_KEY"] + " at " + os.environ["DATABASE_URL"])'
    (shop.suite / "tools.py").write_text(TOOLS.replace('print("cancelling")', raising))
    flags = "--out", "out", "--junit", "out/junit.xml", "--judge-turns", "all", "--trust-judge", "--verbose"
    assert shop("test", "--suite", "shop", "--json", *flags) == 1
    seen = [shop.stdout, shop.stderr]
    seen += [json.dumps(body) for body in stand_in.sent("chat/completions") if "tools" not in body]
    assert shop("report", "out", "--out", "out/report.html") == 0
    seen += [file.read_text() for file in shop.out.rglob("*") if file.is_file()]
    everything = "".join(seen)
    assert "[redacted] at postgres://[redacted]@db/shop" in everything
    assert [it for it in (stand_in.key, "t0ken-98765", "55443322") if it in everything] == []


def test_an_error_and_its_traceback_are_redacted(shop, stand_in):
    (shop.suite / "tools.py").write_text('import os\nraise ValueError(os.environ["OPENAI_API_KEY"])')
    assert shop("test", "--suite", "shop", "--verbose") == 2
    assert "Traceback" in shop.stderr and "[redacted]" in shop.stderr and stand_in.key not in shop.stderr
