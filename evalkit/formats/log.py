"""A log file as a stream of turns."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from evalkit.formats.bodies import request_messages
from evalkit.formats.tools import read_tools
from evalkit.formats.transcript import Transcript
from evalkit.records import Case, Context, Setup, Turn


def read_log(
    path: Path | str, setup: Setup | None = None, cases: Mapping[str, Case] | None = None
) -> Iterator[tuple[Turn, Case | None]]:
    """Each turn to score, with its case. `setup` holds the tools, policy and language of lines without any."""
    base = setup or Setup()
    with Path(path).open("rb") as file:
        for number, line in enumerate(file, 1):
            row = json.loads(line)
            name = str(row.get("id", number))
            transcript = Transcript(request_messages(row))
            case = Case.model_validate(row["case"]) if "case" in row else (cases or {}).get(name)
            own = Setup(
                system_prompt=transcript.system_prompt,
                tools=read_tools(row["tools"], "log") if "tools" in row else base.tools,
                policy=row.get("policy", base.policy),
                language=base.language,
            )
            exchanges = transcript.exchanges
            for index in range(len(exchanges))[-1 if case else 0 :]:
                turn = Turn(
                    setup=own,
                    history=exchanges[:index],
                    context=case.context if case else Context(),
                    case_id=name,
                    index=0 if case else index,
                    **dict(exchanges[index]),
                )
                yield turn, case
