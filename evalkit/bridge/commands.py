"""An agent that is a command: JSON in on standard input, the reply out on standard output."""

import asyncio
import json
import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from evalkit.bridge.handover import CrashError, Handover
from evalkit.bridge.redirect import real_key, variables

REPLY_LIMIT = 1_000_000
"""Bytes of standard output that are kept, from its end."""


@dataclass
class Command:
    line: str
    folder: Path
    takes_history = True

    async def run(self, handover: Handover) -> str:
        """It talks through files: a pipe would be held open by any child that the command leaves behind."""
        key = real_key()
        inherited = {name: value for name, value in os.environ.items() if not key or key not in value}
        with TemporaryFile() as given, TemporaryFile() as out, TemporaryFile() as errors:
            given.write(json.dumps(handover.data()).encode() + b"\n")
            given.seek(0)
            process = await asyncio.create_subprocess_shell(
                self.line,
                stdin=given,
                stdout=out,
                stderr=errors,
                cwd=self.folder,
                env=inherited | variables(handover.base_url, handover.api_key),
                start_new_session=True,
            )
            try:
                status = await process.wait()
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
            if status:
                ending = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
                raise CrashError(": ".join(filter(None, [ending, _last_words(_tail(errors, 4000))])))
            return _tail(out, REPLY_LIMIT)

    def close(self) -> None:
        """Each turn has ended its own processes."""


def _tail(file: IO[bytes], size: int) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - size))
    return file.read().decode(errors="replace").strip()


def _last_words(text: str) -> str:
    """Stack frames are indented, in most languages; the error itself is not."""
    lines = [line for line in text.splitlines() if line[:1].strip()]
    return next((line for line in reversed(lines) if "error" in line.lower()), " ".join(lines[-2:]))[:300]
