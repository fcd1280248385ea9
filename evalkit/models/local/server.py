"""Start llama.cpp on loopback, in a process that cannot outlive ours."""

import asyncio
import os
import secrets
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from evalkit.models.local.weights import gguf_file
from evalkit.records import BadInputError


@asynccontextmanager
async def serve(model: str, concurrency: int) -> AsyncIterator[tuple[str, str]]:
    """The base URL and key of a server for this model."""
    file = gguf_file(model)  # not in a thread, so that Ctrl-C stops a download
    key = secrets.token_hex(16)
    slots = 4 * min(concurrency, 8)  # one for the agent, and one for each of the judge's votes
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "evalkit.models.local.serve", str(file), str(slots)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
            start_new_session=True,
            # By default its threads spin while they wait, and run ten times slower beside any other work.
            env={"GOMP_SPINCOUNT": "10000", **os.environ},
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(f"{key}\n".encode())
            address = (await process.stdout.readline()).decode().strip()
            if not address.startswith("http"):
                log.seek(0)
                cause = next((line for line in log if not line.startswith(("Traceback", " "))), "it stopped")
                raise BadInputError(f"llama.cpp cannot load {file}: {cause.strip()}")
            yield f"{address}/v1", key
        finally:
            process.stdin.close()
            await process.wait()
