"""llama.cpp on loopback, in a process that cannot outlive ours.

`serve` starts this module as that process. It reads its key from standard input, and ends when that closes.
"""

import asyncio
import json
import os
import secrets
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import psutil

from evalkit.models.local.weights import CONVERTED, gguf_file
from evalkit.records import BadInputError

CONTEXT = 8192
"""Tokens, shared by the requests in flight."""


@asynccontextmanager
async def serve(model: str, concurrency: int) -> AsyncIterator[tuple[str, str]]:
    """The base URL and key of a server for this model."""
    file = gguf_file(model)  # not in a thread, so that Ctrl-C stops a download
    key = secrets.token_hex(16)
    slots = 4 * min(concurrency, 8)  # each keeps a prompt: an arm's, a router's or the judge's
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__, str(file), str(slots)),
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


def _run_server(file: str, slots: str) -> None:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = file
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [sys.stdin.readline().strip()]  # any web page may call a loopback port
    params.ui = params.endpoint_slots = False
    params.verbosity = 1  # errors only
    params.n_parallel = int(slots)
    params.n_ctx = CONTEXT
    params.kv_unified = True
    params.cache_idle_slots = False  # so each slot keeps its prompt: the agent's, or the judge's
    params.cache_ram_mib = min(psutil.virtual_memory().total // 4 // 2**20, 8192)  # for other arms' prompts
    params.n_predict = 200  # a small model can ramble until its context is full
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    if file.endswith(CONVERTED):
        _configure_converted(params, file)
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()
    os._exit(0)  # llama.cpp's threads would keep the process alive


def _threads() -> int:
    chosen = os.environ.get("OMP_NUM_THREADS", "")
    if chosen.isdecimal() and int(chosen):
        return int(chosen)
    cores = psutil.cpu_count(logical=False) or 2
    return max(2, min(cores, 8))


def _configure_converted(params: Any, file: str) -> None:
    import xllamacpp

    with Path(file).open("rb") as weights:
        reasons = b"smollm3" in weights.read(100)  # the architecture is the first entry of the header
    # SmolLM3 would reason at length before each answer. An empty thought is how it is told not to.
    opening = "<think>\n\n</think>\n" if reasons else ""
    template = Path(__file__).with_name("smollm.jinja").read_text(encoding="utf-8")
    params.chat_template = f"{{%- set opening = {json.dumps(opening)} -%}}{template}"
    if not reasons:
        # With SmolLM2's 32 full attention heads, reading the cache is half the cost of a token.
        params.cache_type_k = params.cache_type_v = xllamacpp.ggml_type.GGML_TYPE_Q8_0


if __name__ == "__main__":
    _run_server(*sys.argv[1:])
