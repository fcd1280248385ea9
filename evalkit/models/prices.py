"""What a piece of work cost, by the list prices in the genai-prices package."""

from functools import lru_cache

from evalkit.models.choice import model_name
from evalkit.records import Usage


def cost(usage: Usage) -> float | None:
    """US dollars; None when the model has no known price."""
    if not usage.tokens:
        return 0.0
    if not usage.model or not _has_price(usage.model):
        return None
    cached = min(usage.cached_tokens, usage.prompt_tokens)
    return _price(usage.model, usage.prompt_tokens, cached, usage.completion_tokens)


@lru_cache(maxsize=256)
def _has_price(model: str) -> bool:
    """A name that is not listed is slow to look for, so it is looked for once."""
    return _price(model, 1, 0, 1) is not None


@lru_cache(maxsize=4096)
def _price(model: str, prompt: int, cached: int, completion: int) -> float | None:
    import genai_prices

    usage = genai_prices.Usage(input_tokens=prompt, cache_read_tokens=cached, output_tokens=completion)
    for provider in (None, "openai"):  # the name alone does not identify OpenAI's embedding models
        try:
            return float(genai_prices.calc_price(usage, model_name(model), provider_id=provider).total_price)
        except LookupError:
            continue
    return None
