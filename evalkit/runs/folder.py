"""The run folder, which is the truth about a run. Results are only ever appended to it.

run.json          the RunInfo and the format version
cases.jsonl       every case of the suite, also when a sample ran
setups.jsonl      each distinct prompt, tool list and policy, once
turns.jsonl       a line for each finished turn; a later line for the same turn replaces an earlier one
judgements.jsonl  a line for each judged turn
"""

import json
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from evalkit.records import BadInputError, Case, Json, Judgement, RunInfo, ScoredTurn, Setup, Turn
from evalkit.runs.journal import Journal

FORMAT = 1


class Run:
    """One variant's turns on disk. Iterating streams them, so a run may be larger than memory."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.info = _read_info(self.path / "run.json")
        self._turns = Journal(self.path / "turns.jsonl")
        self._setups = Journal(self.path / "setups.jsonl")
        self._judgements = Journal(self.path / "judgements.jsonl")

    @classmethod
    def create(cls, path: Path, info: RunInfo, cases: Iterable[Case] = ()) -> Self:
        check_free(path)
        path.mkdir(parents=True, exist_ok=True)
        _describe(path, info, cases)
        return cls(path)

    def relabel(self, cases: list[Case], cases_hash: str) -> None:
        """Take corrected labels as this run's own."""
        self.cases = cases
        self.info.provenance.cases_hash = cases_hash
        if self.info.suite_hashes:
            self.info.suite_hashes["cases"] = cases_hash
        self.save_info()

    def save_info(self) -> None:
        _describe(self.path, self.info, self.cases)

    @cached_property
    def cases(self) -> list[Case]:
        return list(Journal(self.path / "cases.jsonl").read(Case.model_validate))

    @cached_property
    def setups(self) -> dict[str, Setup]:
        return dict(self._setups.read(lambda row: (row["hash"], Setup.model_validate(row["setup"]))))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other commands from writing this run."""
        with _lock(self.path):
            if _read_info(self.path / "run.json").id != self.info.id:
                raise BadInputError(f"{self.path}: another command has started a run here")
            yield

    @property
    def has_turns(self) -> bool:
        return not self._turns.empty

    def discard(self) -> None:
        """Remove a run that never got a turn. Other files in its folder stay."""
        for name in ("run.json", "cases.jsonl", ".lock"):
            (self.path / name).unlink(missing_ok=True)
        with suppress(OSError):
            self.path.rmdir()

    def append(self, scored: ScoredTurn) -> None:
        setup = scored.turn.setup
        if setup.hash not in self.setups:
            self._setups.append({"hash": setup.hash, "setup": setup.data()})
            self.setups[setup.hash] = setup
        self._turns.append({"key": scored.turn.key, "setup": setup.hash, **scored.data()})

    def append_judgement(self, turn: Turn, judgement: Judgement) -> None:
        self._judgements.append({"key": turn.key, "judgement": judgement.data()})

    def __iter__(self) -> Iterator[ScoredTurn]:
        """Each turn once, as last written, with its judgement."""
        judgements = dict(
            self._judgements.read(lambda row: (tuple(row["key"]), Judgement.model_validate(row["judgement"])))
        )

        def scored_turn(row: Json) -> ScoredTurn:
            key, setup = tuple(row.pop("key")), row.pop("setup")
            if "scores" in row:
                row["checked"] = row.pop("scores")
            scored = ScoredTurn.model_validate(row)
            if setup not in self.setups:  # another command has added to the run since they were read
                del self.setups
            scored.turn.setup = self.setups[setup]
            scored.judgement = judgements.get(key, scored.judgement)
            return scored

        return self._turns.read(scored_turn, latest_by_key=True)


def fresh_folder(name: str) -> Path:
    """Where results go when no folder is named. Commands started in the same second get one each."""
    stem = "".join(char if char.isalnum() else "_" for char in name[:60])
    return Path("evalkit-runs") / f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def check_free(path: Path) -> None:
    """A run with no turn may be replaced, once its command has ended. No other is ever written over."""
    if (path / "turns.jsonl").exists():
        raise BadInputError(f"{path} already holds a run; choose another --out, or --resume it")
    if (path / ".lock").exists():
        with _lock(path):
            pass


def find_runs(paths: Iterable[Path | str]) -> list[Run]:
    """The runs in these folders; a folder of run folders, as `--out` makes, stands for all of them."""
    runs = []
    for path in map(Path, paths):
        files = [path / "run.json"] if (path / "run.json").exists() else sorted(path.glob("*/run.json"))
        if not files:
            raise BadInputError(f"{path}: no run folder here (a run folder holds run.json)")
        runs += sorted((Run(file.parent) for file in files), key=lambda run: run.info.started)
    return runs


@contextmanager
def _lock(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(path / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise BadInputError(f"{path}: another command is writing this run") from None
    try:
        yield
    finally:
        lock.release()


def _describe(path: Path, info: RunInfo, cases: Iterable[Case]) -> None:
    """Each file is replaced whole or not at all."""
    for name, text in (
        ("cases.jsonl", "".join(json.dumps(case.data()) + "\n" for case in cases)),
        ("run.json", json.dumps({"format": FORMAT, **info.model_dump(mode="json")}, indent=1) + "\n"),
    ):
        draft = path / f"{name}.part"
        draft.write_text(text)
        draft.replace(path / name)


def _read_info(file: Path) -> RunInfo:
    try:
        data: dict[str, Any] = dict(json.loads(file.read_bytes()))
        if data.pop("format", None) != FORMAT:
            raise BadInputError(f"{file}: this evalkit reads run format {FORMAT}; a newer one wrote this run")
        return RunInfo.model_validate(data)
    except FileNotFoundError:
        raise BadInputError(f"{file.parent}: not a run folder (it has no run.json)") from None
    except ValidationError as error:
        raise BadInputError(f"{file}: {error.errors()[0]['loc']}: {error.errors()[0]['msg']}") from None
    except (ValueError, TypeError) as error:
        raise BadInputError(f"{file}: not a JSON object ({error})") from None
