import pytest

from evalkit.analysis.comparison import compare
from evalkit.models import prices
from evalkit.records import Usage
from tests.support.scored import suite, write_run


@pytest.mark.parametrize("prompt", [2_000, 50_000])
def test_cached_tokens_are_cheaper(prompt):
    usage = Usage(model="gpt-4o-2024-08-06", prompt_tokens=prompt, cached_tokens=1000, completion_tokens=100)
    assert prices.cost(usage) == pytest.approx(((prompt - 1000) * 2.5 + 1000 * 1.25 + 100 * 10) / 1e6)


def test_an_embedding_model_is_priced_by_its_name_alone():
    assert prices.cost(Usage(model="text-embedding-3-small", prompt_tokens=1000)) == pytest.approx(0.00002)


def test_a_model_with_no_price_is_unknown_and_not_free(tmp_path):
    paid, local = (write_run(tmp_path / model, suite(10, model=model)) for model in ("gpt-4o", "local"))
    assert "cost" not in compare(paid, local).metrics
    assert compare(paid, paid).metrics["cost"].a > 0
