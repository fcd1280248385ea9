"""Reproduce tau-bench's published pass^k for gpt-4o on its airline tasks.

The runs and their rewards are Sierra Research's (github.com/sierra-research/tau-bench, MIT licence). Each
reward becomes a turn's verdict in a run folder, which is then read as `evalkit compare` reads any run.
"""

import argparse
import gzip
import json
import tempfile
from pathlib import Path

from evalkit.analysis.comparison import compare
from evalkit.records import STAGES, RunInfo, ScoredTurn, Scores, Turn, Verdict
from evalkit.runs.folder import Run

PUBLISHED = [0.420, 0.273, 0.220, 0.200]
DATA = Path(__file__).parents[3] / "shared/data/tau-bench/gpt-4o-airline.json.gz"


def reproduce(file: Path) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        run = Run.create(Path(folder), RunInfo(suite="airline", variant="as-shipped", name="gpt-4o"))
        for trial in json.loads(gzip.decompress(file.read_bytes())):
            verdict = Verdict(verdict="pass" if trial["reward"] == 1 else "fail")
            turn = Turn(case_id=str(trial["task_id"]), repetition=trial["trial"] + 1)
            run.append(ScoredTurn(turn=turn, checked=Scores(stages=dict.fromkeys(STAGES, verdict))))
        return [round(rate, 3) for rate in compare(run, run).pass_hat_k[0]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=DATA, help="gpt-4o-airline.json, gzipped")
    print(json.dumps({"published": PUBLISHED, "reproduced": reproduce(parser.parse_args().file)}))
