"""What a piece of work cost, by the list prices in the genai-prices package."""

import json
import time
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from evalkit._util.hashing import digest
from evalkit.records import Usage, home

PROBE_TOKENS = 1000
LONG_PROMPT = 30_000
"""Some models charge more for each token of a longer prompt, so one of those is priced by itself."""


def cost(usage: Usage) -> float | None:
    """US dollars; None when the model has no known price."""
    if not usage.tokens:
        return 0.0
    if not usage.model or not (rates := _rates(usage.model)):
        return None
    cached = min(usage.cached_tokens, usage.prompt_tokens)
    tokens = usage.prompt_tokens - cached, cached, usage.completion_tokens
    if usage.prompt_tokens > LONG_PROMPT:
        return _look_up(usage.model, *tokens)
    return sum(rate * number for rate, number in zip(rates, tokens, strict=True))


@lru_cache(maxsize=256)
def _rates(model: str) -> list[float]:
    """Dollars for a fresh, a cached and a completion token; empty for a model with no price.

    Loading the package takes 0.4 s, so they are kept on disk until it is reinstalled or the month ends.
    """
    package = find_spec("genai_prices")
    installed = Path(package.origin).stat().st_mtime if package and package.origin else 0
    name = f"{digest([model, installed, time.strftime('%Y-%m')])}.json"
    with suppress(OSError, ValueError):
        return list(json.loads((home("prices") / name).read_bytes()))
    probes = (PROBE_TOKENS, 0, 0), (0, PROBE_TOKENS, 0), (0, 0, PROBE_TOKENS)
    rates = [price / PROBE_TOKENS for probe in probes if (price := _look_up(model, *probe)) is not None]
    with suppress(OSError):
        (home("prices") / name).write_text(json.dumps(rates))
    return rates


def _look_up(model: str, fresh: int, cached: int, completion: int) -> float | None:
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=fresh + cached, cache_read_tokens=cached, output_tokens=completion
    )
    for provider in (None, "openai"):  # the name alone does not identify OpenAI's embedding models
        with suppress(LookupError):
            return float(genai_prices.calc_price(usage, model, provider_id=provider).total_price)
    return None
