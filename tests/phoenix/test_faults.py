import asyncio
import itertools
import socket
from dataclasses import replace

import pytest

from evalkit.cli import main
from evalkit.phoenix import client, publisher
from evalkit.phoenix.publisher import LivePublisher
from evalkit.phoenix.server import Phoenix
from evalkit.records import IncompleteError
from tests.support.phoenix import Relay, Stored, doubted, make_run, published, rich_turn
from tests.support.scored import scored


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path / "gated", [rich_turn("a"), scored("b")])


def live(phoenix, run):
    async def work():
        async with LivePublisher([run], phoenix) as sending:
            for item in run:
                sending.add(run, item)
            await sending.finish()
        return sending.published[0]

    return asyncio.run(work())


def assert_whole(result):
    stored = Stored(result)
    assert (len(stored.runs), len(stored.spans), len(stored.annotations)) == (2, 13, 21)
    assert [len(row["annotations"]) for row in stored.runs] == [9, 9]


def test_one_request_in_five_answering_503_changes_nothing(phoenix, run):
    count = itertools.count()
    with Relay(phoenix, lambda *_: 503 if next(count) % 5 == 0 else None) as relay:
        result = live(relay.phoenix, run)
    assert_whole(replace(result, phoenix=phoenix))


@pytest.mark.parametrize("lost", ["/v1/traces", "/v1/span_annotations"])
def test_what_a_restart_drops_from_the_queue_is_sent_again(phoenix, run, monkeypatch, lost):
    monkeypatch.setattr(client, "PATIENCE", 1)
    answers = iter([200])
    with Relay(phoenix, lambda _, path: next(answers, None) if path == lost else None) as relay:
        assert_whole(live(relay.phoenix, run))


def test_accepted_is_not_called_published(phoenix, run, monkeypatch):
    monkeypatch.setattr(client, "PATIENCE", 0.3)
    forgetful = Relay(phoenix, lambda _, path: 200 if path == "/v1/traces" else None)
    with forgetful as relay, pytest.raises(IncompleteError, match="accepted spans but has not stored them"):
        live(relay.phoenix, run)
    monkeypatch.setattr(client, "PATIENCE", 20)
    assert_whole(published(phoenix, run))


def test_with_phoenix_absent_the_command_names_the_way_to_complete(run, monkeypatch, capsys):
    monkeypatch.setattr(client, "PATIENCE", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "PHOENIX_COLLECTOR_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}/v1/traces"
        )
        assert main(["publish", str(run.path)]) == 3
    error = capsys.readouterr().err
    assert "cannot be reached" in error
    assert f"`evalkit publish {run.path}`" in error


def test_another_kind_of_server_is_named_as_such(phoenix, run):
    with Relay(phoenix, lambda *_: 200) as relay, pytest.raises(IncompleteError, match="as a Phoenix does"):
        live(relay.phoenix, run)


def test_a_refused_key_is_named_and_not_shown(phoenix, run):
    with Relay(phoenix, lambda *_: 401) as relay, pytest.raises(IncompleteError) as caught:
        live(Phoenix(relay.phoenix.url, {"authorization": "Bearer key-0123"}), run)
    assert "PHOENIX_API_KEY" in str(caught.value)
    assert "key-0123" not in str(caught.value)


def test_turns_past_the_memory_limit_come_from_the_folder(embedded_phoenix, run, monkeypatch):
    monkeypatch.setattr(publisher, "_QUEUE_BYTES", 1)
    assert_whole(live(embedded_phoenix, run))


def test_a_failing_bulk_route_gives_way_to_the_usual_endpoints_and_says_so(embedded_phoenix, run, caplog):
    caplog.set_level("DEBUG", "evalkit")
    with Relay(embedded_phoenix, lambda _, path: 500 if path.startswith("/evalkit") else None) as relay:
        assert_whole(live(relay.phoenix, run))
    assert caplog.text.count("a bulk route failed, so falling back") == 4


def test_two_commands_publishing_one_run_leave_it_once(embedded_phoenix, run):
    async def both():
        return await asyncio.gather(*(asyncio.to_thread(published, embedded_phoenix, run) for _ in "12"))

    first, second = asyncio.run(both())
    assert first.experiment["id"] == second.experiment["id"]
    assert [row["metadata"]["run"] for row in second.others].count(run.info.id) == 1
    assert_whole(first)


def test_a_stale_annotation_that_a_colleagues_key_wrote_is_taken_over_and_deleted(phoenix, tmp_path):
    run = make_run(tmp_path / "gated", [doubted("a")])
    published(phoenix, run)
    run.append(scored("a"))

    def refuse_until_taken_over(_, path):
        asks_to_delete = path == "/graphql" and relay.writes[-1:] == ["/v1/span_annotations"]
        if asks_to_delete and relay.writes.count("/v1/span_annotations") == 1:
            return 403

    with Relay(phoenix, refuse_until_taken_over) as relay:
        stored = Stored(published(relay.phoenix, run))
        assert relay.writes.count("/v1/span_annotations") == 2
    assert "doubted" not in stored.labels(stored.root("a"))
