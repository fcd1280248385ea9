"""Copy finished runs in as recorded ones: `python experiments/studies/record.py RUNS NAME`.

Each turn is kept once, without the name of the machine that played it.
"""

import sys
from pathlib import Path

from evalkit.records import Source
from evalkit.runs.folder import Run, find_runs


def record(source: Path, target: Path) -> None:
    for run in find_runs([source]):
        info = run.info.but(recorded=True, provenance=run.info.provenance.but(host=""))
        copy = Run.create(target / run.path.name, info, run.cases)
        for scored in run:
            scored.turn.source = Source()
            copy.append(scored)


if __name__ == "__main__":
    record(Path(sys.argv[1]), Path(__file__).with_name(sys.argv[2]))
