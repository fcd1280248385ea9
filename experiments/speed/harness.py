"""What the speed benchmarks share: a timed process, a stand-in provider, and the printed and saved result."""

import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]
ROOT = Path(__file__).parents[2]
EVALKIT = "-m", "evalkit"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: int


class Bench:
    """Runs Python in a scratch folder, with no real provider or Phoenix in reach."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        unwanted = ("OPENAI_", "PHOENIX_", "OTEL_", "PYTHONDONTWRITEBYTECODE")  # an install has its bytecode
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
        self.env |= {"PYTHONPATH": str(ROOT), "EVALKIT_HOME": str(folder / "home"), "PHOENIX_PORT": "0"}
        self.output = folder / "stdout"
        """All that the last process printed."""
        self.stdout = ""
        """The start of it."""

    def time(self, *words: object, statuses: tuple[int, ...] = (0,)) -> Cost:
        """The whole process, from its start to its end."""
        command = [sys.executable, *map(str, words)]
        output, errors = self.output, self.folder / "stderr"
        with output.open("w") as out, errors.open("w") as err:
            start = time.perf_counter()
            process = subprocess.Popen(command, cwd=self.folder, env=self.env, stdout=out, stderr=err)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        if (code := os.waitstatus_to_exitcode(status)) not in statuses:
            raise SystemExit(f"{' '.join(command[1:])} ended with {code}:\n{errors.read_text()[-2000:]}")
        with output.open() as out:
            self.stdout = out.read(10_000)  # a child's peak memory starts at ours, so ours stays small
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Cost(round(seconds, 2), round(usage.ru_utime + usage.ru_stime, 2), round(megabytes))

    def experiment(self, out: str, *flags: object) -> Cost:
        """The judge's exam is left out: a user's model sits it once, but here each stand-in is new."""
        return self.time(*EVALKIT, "experiment", "--out", out, "--concurrency", 32, "--trust-judge", *flags)

    @contextmanager
    def provider(self, latency: float) -> Iterator[None]:
        command = [sys.executable, "-m", "experiments.speed.provider", str(latency)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=self.env, text=True, **pipes) as self._provider:
            self.env |= json.loads(self._provider.stdout.readline())
            yield

    def requests(self) -> int:
        """How many the provider has had since this was last asked."""
        print(file=self._provider.stdin, flush=True)
        return int(self._provider.stdout.readline())

    @property
    def database(self) -> Path:
        """That of the Phoenix which is running."""
        return Path(self.env["EVALKIT_HOME"], "phoenix", "phoenix.db")

    @contextmanager
    def phoenix(self, name: str) -> Iterator[str]:
        """A new and empty Phoenix, already answering."""
        self.env["EVALKIT_HOME"] = str(self.folder / f"home-{name}")
        try:
            self.time(*EVALKIT, "ui")
            yield self.stdout.strip()
        finally:
            self.time(*EVALKIT, "ui", "--stop")


@contextmanager
def bench() -> Iterator[Bench]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its servers are stopped then too
    with tempfile.TemporaryDirectory() as scratch:
        yield Bench(Path(scratch))


def print_table(rows: dict[str, Json]) -> None:
    """In Markdown, as the docs have it."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [["", *columns], *([name, *(str(row.get(c, "")) for c in columns)] for name, row in rows.items())]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")
    print(flush=True)


def save(path: Path, options: Json, **tables: dict[str, Json]) -> None:
    machine = f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    options = {name: value for name, value in options.items() if name != "result"}
    path.write_text(json.dumps({"machine": machine, "options": options, **tables}, indent=1) + "\n")
