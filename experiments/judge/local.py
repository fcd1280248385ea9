"""Measure a local judge against the exact checks of a recorded run.

python -m experiments.judge.local [--run RUN] [--model MODEL] [--out FILE]
"""

import argparse
import asyncio
import json
import os
from pathlib import Path
from statistics import median

from evalkit.analysis.agreement import Agreement, labels_pass
from evalkit.judge import Judge
from evalkit.models.choice import LOCAL_JUDGE
from evalkit.models.pool import Pool
from evalkit.runs.folder import Run

HERE = Path(__file__).parent


async def measure(run: Run, model: str) -> dict:
    agreement = Agreement()
    turns = list(run)
    async with Pool() as pool:
        judge = Judge(await pool.provider(model))
        for scored in turns:
            scored.judgement = await judge.judge(scored)
            agreement.add(scored, labels_pass(scored))
            print(scored.turn.case_id, labels_pass(scored), scored.judgement.votes[0].explanation, flush=True)
    return {
        "model": model,
        "run": run.info.name,
        **agreement.data(),
        "threads": os.environ.get("OMP_NUM_THREADS", "default"),
        "median_seconds": round(median(scored.judgement.usage.seconds for scored in turns), 1),
        "verdicts": {scored.turn.case_id: scored.judgement.label for scored in turns},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, default=HERE.parent / "studies/three_variants/gated")
    parser.add_argument("--model", default=LOCAL_JUDGE)
    parser.add_argument("--out", type=Path, default=HERE / "local.json")
    args = parser.parse_args()
    results = asyncio.run(measure(Run(args.run), args.model))
    args.out.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
    print({key: value for key, value in results.items() if key != "verdicts"})


if __name__ == "__main__":
    main()
