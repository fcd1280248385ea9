"""The llama.cpp process. It reads its key from standard input, and ends when that closes."""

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
    threads = min(psutil.cpu_count(logical=False) or 2, 8)
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = max(threads, 2)
    if file.endswith(CONVERTED):
        params.chat_template = Path(__file__).with_name("smollm2.jinja").read_text()
        # With 32 full attention heads, reading the cache is half the cost of a token; 8 bits halve that.
        params.cache_type_k = params.cache_type_v = xllamacpp.ggml_type.GGML_TYPE_Q8_0
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
