"""Texts as unit vectors, from the local model or the provider's."""

import asyncio
import sqlite3
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from evalkit._util.files import home
from evalkit._util.hashing import digest
from evalkit.models.errors import ProviderError
from evalkit.records import BadInputError, Usage

if TYPE_CHECKING:
    from evalkit.models.provider import Provider

Array = NDArray[np.floating[Any]]
LOCAL_MODEL = "Xenova/all-MiniLM-L6-v2"
_LONGEST = 1500
"""Characters of a text that count. The local model was trained on far shorter ones."""
_WORKER = ThreadPoolExecutor(1, "embedding")


class Embedder:
    """The local model, run off the event loop."""

    model = LOCAL_MODEL
    address = ""

    async def _compute(self, texts: list[str]) -> tuple[Array, Usage]:
        return await asyncio.get_running_loop().run_in_executor(_WORKER, _embed_locally, texts)

    async def embed(self, texts: Sequence[str]) -> tuple[Array, Usage]:
        """A row for each text. Nothing is written to disk, so this is the way for users' words."""
        clean = [text.strip()[:_LONGEST].encode(errors="replace").decode() or "?" for text in texts]
        rows, usage = await self._compute(clean)
        return unit(rows), usage

    async def embed_stored(self, texts: Sequence[str]) -> Array:
        """A row for each text, kept on disk for later runs."""
        keys = {text: digest([self.address, self.model, text], 32) for text in texts}
        found = await asyncio.to_thread(_read, list(keys.values()))
        if missing := [text for text, key in keys.items() if key not in found]:
            rows, _ = await self.embed(missing)
            new = {keys[text]: row for text, row in zip(missing, rows, strict=True)}
            await asyncio.to_thread(_write, new)
            found |= new
        return np.stack([found[keys[text]] for text in texts])


class ProviderEmbedder(Embedder):
    """One of the provider's embedding models."""

    def __init__(self, provider: "Provider", model: str) -> None:
        self.provider, self.model = provider, model
        self.address = provider.endpoint

    async def _compute(self, texts: list[str]) -> tuple[Array, Usage]:
        rows: list[list[float]] = []
        usage = Usage()
        for start in range(0, len(texts), 256):
            body = {"model": self.model, "input": texts[start : start + 256], "encoding_format": "float"}
            answer = await self.provider.post("/embeddings", body)
            items = sorted(answer.body.get("data") or [], key=lambda item: item.get("index", 0))
            rows += [item["embedding"] for item in items]
            usage += answer.usage
        if len(rows) != len(texts):
            raise ProviderError(f"{self.model} returned {len(rows)} embeddings for {len(texts)} texts")
        return np.array(rows, np.float32), usage


def make_embedder(model: str | None, provider: "Provider | None") -> Embedder:
    if not model:
        return Embedder()
    if provider is None:
        raise BadInputError(f"the embedding model {model!r} needs OPENAI_API_KEY or OPENAI_BASE_URL")
    return ProviderEmbedder(provider, model)


def unit(rows: Array) -> Array:
    """Each row scaled to length 1."""
    scaled: Array = rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)
    return scaled


def _embed_locally(texts: list[str]) -> tuple[Array, Usage]:
    _local_model()
    started = time.time()
    rows = np.stack([_embed_one(text) for text in texts])
    return rows, Usage(model=LOCAL_MODEL, started=started, seconds=time.time() - started)


@lru_cache(4096)
def _embed_one(text: str) -> Array:
    """One text at a time: on one thread batches gain nothing, and their padding costs."""
    return np.asarray(next(iter(_local_model().embed([text]))), np.float32)


@cache
def _local_model() -> Any:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    folder = _local_files()
    TextEmbedding.add_custom_model(LOCAL_MODEL, PoolingType.MEAN, True, ModelSource(hf=LOCAL_MODEL), dim=384)
    return TextEmbedding(LOCAL_MODEL, cache_dir=str(home("vectors")), specific_model_path=folder, threads=1)


def _local_files() -> str:
    """The model's folder in the hub cache. The hub is asked only for files that are not there."""
    import huggingface_hub as hub

    names = ("onnx/model.onnx", "tokenizer_config.json", "special_tokens_map.json", "tokenizer.json")
    try:
        paths = [
            hub.try_to_load_from_cache(LOCAL_MODEL, name) or hub.hf_hub_download(LOCAL_MODEL, name)
            for name in names
        ]
    except Exception as error:  # the hub client raises its transport's errors as well as its own
        cause = str(error).strip().partition("\n")[0]
        raise BadInputError(f"cannot get the embedding model {LOCAL_MODEL} ({cause})") from None
    return str(paths[-1]).removesuffix(names[-1])


@contextmanager
def _store() -> Iterator[sqlite3.Connection]:
    file = home("vectors") / "vectors.sqlite"
    try:
        with closing(sqlite3.connect(file, timeout=30)) as store, store:
            store.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, value BLOB)")
            yield store
    except sqlite3.Error as error:
        raise BadInputError(f"{file}: {error}; it is only a cache, and may be deleted") from None


def _read(keys: list[str]) -> dict[str, Array]:
    with _store() as store:
        rows = (store.execute("SELECT * FROM vectors WHERE key = ?", (key,)).fetchone() for key in keys)
        return {row[0]: np.frombuffer(row[1], np.float32) for row in rows if row}


def _write(vectors: dict[str, Array]) -> None:
    with _store() as store:
        rows = ((key, row.astype(np.float32).tobytes()) for key, row in vectors.items())
        store.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
