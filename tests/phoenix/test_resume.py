import subprocess
import sys

from evalkit.runs.folder import Run
from tests.support.phoenix import Relay, Stored, published

COMMAND = [sys.executable, "-m", "evalkit.experiment"]


def test_killed_while_publishing_then_resumed_leaves_every_turn_once(
    phoenix, stand_in, tmp_path, monkeypatch
):
    stand_in.latency = 0.05

    def kill_between_runs_and_spans(_, path):
        if path == "/v1/traces":
            process.kill()
            return 503

    with Relay(phoenix, kill_between_runs_and_spans) as relay, monkeypatch.context() as patch:
        patch.setenv("PHOENIX_COLLECTOR_ENDPOINT", relay.phoenix.url)
        flags = ["--variant", "gated", "--sample", "6", "--repetitions", "1", "--concurrency", "1"]
        process = subprocess.Popen([*COMMAND, *flags, "--out", tmp_path], stderr=subprocess.DEVNULL)
        assert process.wait(120) == -9
        assert any(path.endswith("/runs") for path in relay.writes)

    stand_in.latency = 0
    subprocess.run([*COMMAND, "--resume", tmp_path], check=True, capture_output=True)
    run = Run(tmp_path / "gated")
    with Relay(phoenix) as relay:
        stored = Stored(published(relay.phoenix, run))
        assert relay.writes == []
    assert sorted(span["attributes"]["metadata.case"] for span in stored.roots) == sorted(run.info.case_ids)
    assert {row["trace_id"] for row in stored.runs} == {span["context"]["trace_id"] for span in stored.roots}
    assert sum(span["span_kind"] == "LLM" for span in stored.spans) == sum(
        len(item.turn.steps) for item in run
    )
