"""The llama.cpp process. It reads its key from standard input, and ends when that closes."""

import json
import os
import sys
from pathlib import Path

import psutil
import xllamacpp

from evalkit.models.local.weights import CONVERTED

CONTEXT = 8192
"""Tokens, shared by the requests in flight."""


def main(file: str, slots: str) -> None:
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
    os._exit(0)


def _threads() -> int:
    chosen = os.environ.get("OMP_NUM_THREADS", "")
    if chosen.isdecimal() and int(chosen):
        return int(chosen)
    cores = psutil.cpu_count(logical=False) or 2
    return max(2, min(cores, 8))


def _configure_converted(params: xllamacpp.CommonParams, file: str) -> None:
    with open(file, "rb") as weights:
        reasons = b"smollm3" in weights.read(100)  # the architecture is the first entry of the header
    # SmolLM3 would reason at length before each answer. An empty thought is how it is told not to.
    opening = "<think>\n\n</think>\n" if reasons else ""
    template = Path(__file__).with_name("smollm.jinja").read_text(encoding="utf-8")
    params.chat_template = f"{{%- set opening = {json.dumps(opening)} -%}}{template}"
    if not reasons:
        # With SmolLM2's 32 full attention heads, reading the cache is half the cost of a token.
        params.cache_type_k = params.cache_type_v = xllamacpp.ggml_type.GGML_TYPE_Q8_0


if __name__ == "__main__":
    main(*sys.argv[1:])
