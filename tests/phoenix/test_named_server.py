"""A Phoenix that the environment names: its variables, a gRPC address, and older versions."""

import time

import psutil
import pytest

from evalkit.cli import main
from evalkit.phoenix import project, server
from evalkit.records import BadInputError, IncompleteError
from tests.support.phoenix import Relay, Stored, make_run, published, rich_turn, use_home


@pytest.fixture(autouse=True)
def own_home(monkeypatch, tmp_path, phoenix):
    use_home(monkeypatch, tmp_path / "own")


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path / "gated", [rich_turn("a"), rich_turn("b", "selection")], suite=tmp_path.name)


@pytest.mark.parametrize("variable", server.ADDRESS_VARIABLES)
def test_each_variable_names_a_phoenix_and_none_is_started(phoenix, monkeypatch, capsys, variable):
    monkeypatch.setenv(variable, f"{phoenix.url}/v1/traces/?token=abc123")
    assert main(["ui"]) == 0
    assert (capsys.readouterr().out.strip(), server.embedded_process()) == (phoenix.url, None)


def test_the_variables_rank_as_in_phoenixs_client_and_a_grpc_address_gives_way(monkeypatch):
    monkeypatch.setenv("PHOENIX_BASE_URL", "http://localhost:3")
    monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", "http://localhost:4317")
    assert server.named().url == "http://localhost:3"
    monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", "http://localhost:2")
    assert server.named().url == "http://localhost:2"
    monkeypatch.setenv("PHOENIX_ENDPOINT", "http://localhost:1")
    assert server.named().url == "http://localhost:1"


def test_client_headers_go_with_every_request_and_into_no_output(phoenix, run, monkeypatch, capsys):
    monkeypatch.setenv("PHOENIX_API_KEY", "key-0123456789")
    monkeypatch.setenv("PHOENIX_CLIENT_HEADERS", "Authorization=Bearer%20abc-987654321, x-team=a=b")
    with Relay(phoenix) as relay:
        monkeypatch.setenv("PHOENIX_ENDPOINT", relay.phoenix.url)
        assert main(["publish", str(run.path), "--verbose"]) == 0
    sent = {(*headers.get_all("authorization"), headers["x-team"]) for headers in relay.headers_seen}
    assert sent == {("Bearer abc-987654321", "a=b")}
    output = "".join(capsys.readouterr())
    assert "0123456789" not in output and "987654321" not in output


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PHOENIX_PORT", "http"),
        ("PHOENIX_PORT", "70000"),
        ("PHOENIX_COLLECTOR_ENDPOINT", "localhost:6006"),
        ("PHOENIX_COLLECTOR_ENDPOINT", "http://localhost:port"),
        ("PHOENIX_COLLECTOR_ENDPOINT", "http://me:secret@localhost:6006"),
        ("PHOENIX_ENDPOINT", "http://localhost:12/secret@localhost:6006"),
        ("PHOENIX_COLLECTOR_ENDPOINT", "http://localhost:4317"),
        ("PHOENIX_COLLECTOR_ENDPOINT", "grpc://localhost:1"),
        ("PHOENIX_CLIENT_HEADERS", "secret"),
        ("PHOENIX_CLIENT_HEADERS", "key=secret%0Amore"),
    ],
)
def test_a_bad_setting_is_named_and_its_value_is_not_shown(monkeypatch, name, value):
    if name == "PHOENIX_CLIENT_HEADERS":
        monkeypatch.setenv("PHOENIX_ENDPOINT", "http://localhost:1")
    monkeypatch.setenv(name, value)
    with pytest.raises(BadInputError, match=name) as caught:
        server.connect()
    assert "secret" not in str(caught.value)


def test_a_grpc_port_of_any_number_is_recognised_at_once(phoenix_home, run, monkeypatch):
    use_home(monkeypatch, phoenix_home[0])
    connections = server.embedded_process().net_connections()
    addresses = {
        f"http://127.0.0.1:{each.laddr.port}" for each in connections if each.status == psutil.CONN_LISTEN
    }
    (grpc,) = addresses - {phoenix_home[1]}
    began = time.monotonic()
    with pytest.raises(IncompleteError, match=r"is a gRPC address.*set PHOENIX_ENDPOINT"):
        published(server.Phoenix(grpc), run)
    assert time.monotonic() - began < 10


def test_a_phoenix_without_configs_tags_or_some_filters_gets_the_run_and_gives_the_right_trace(phoenix, run):
    def missing_route(_, path):
        return 405 if "annotation_configs" in path or path.endswith("/tags") else None

    with Relay(phoenix, missing_route, version="17.0.0", ignores=["span_id", "filter"]) as relay:
        stored = Stored(published(relay.phoenix, run))
        assert len(stored.spans) == 21
        relay.writes.clear()
        published(relay.phoenix, run)
        assert relay.writes == []
        for case in "ab":
            spans = project.read_trace(relay.phoenix, run.info.suite, stored.root(case)["context"]["span_id"])
            assert {span["attributes"]["metadata.case"] for span in spans} == {case}


def test_a_phoenix_that_is_too_old_is_refused_by_its_version(phoenix, run):
    with Relay(phoenix, version="12.3.0") as relay, pytest.raises(IncompleteError, match=r"12\.3\.0.*15\.0"):
        published(relay.phoenix, run)
    assert relay.writes == []
