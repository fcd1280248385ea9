import asyncio

import pytest

from evalkit._util.files import home
from evalkit.records import BadInputError, Rule, Tool
from evalkit.routing.embeddings import ProviderEmbedder
from tests.support.routing import GROUPS, NAMES, TOOLS, Scripted, called, earlier, library, narrow, talk


@pytest.mark.parametrize("shortlist", ["bm25", "embedding", "hybrid"])
def test_the_best_k_are_kept_in_the_order_registered_with_their_scores(shortlist):
    [narrowing] = narrow(talk("Please cancel my loans"), shortlist=shortlist, top_k=2)
    assert (narrowing.kept, narrowing.cause) == (["loan_status", "cancel_loan"], "not_routed")
    assert next(iter(narrowing.scores)) == max(narrowing.scores, key=narrowing.scores.get) == "cancel_loan"
    assert narrowing.usage.seconds > 0


def test_embeddings_find_a_tool_that_shares_no_word_with_the_request():
    assert narrow(talk("get your supervisor"), shortlist="embedding", top_k=1)[0].kept == ["call_librarian"]


def test_a_follow_up_is_ranked_with_the_exchange_before_it():
    conversation = talk("Yes please", history=[earlier("Cancel LN-1", "Shall I cancel it?")])
    assert narrow(conversation, shortlist="hybrid", top_k=1)[0].kept == ["cancel_loan"]


def test_always_offered_tools_and_prerequisites_come_on_top_of_k():
    policy = {
        "cancel_loan": Rule(after=["loan_status"]),
        "loan_status": Rule(after=["get_book", "cancel_loan"]),
    }
    setup = library(policy=policy, always_offered=["call_librarian"])
    [narrowing] = narrow(talk("cancel", setup=setup), shortlist="bm25", top_k=1)
    assert narrowing.kept == ["get_book", "loan_status", "cancel_loan", "call_librarian"]


def test_a_group_is_offered_whole():
    setup = library(groups=GROUPS, always_offered=["call_librarian"])
    assert narrow(talk("When is my loan due?", setup=setup), shortlist="groups")[0].kept == NAMES[3:]


def test_without_groups_tools_are_grouped_by_source_or_refused():
    tools = [*TOOLS, Tool(name="forecast", description="The weather.", origin="weather.json")]
    assert narrow(talk("Will it rain?", setup=library(tools=tools)), shortlist="groups")[0].kept == [
        "forecast"
    ]
    with pytest.raises(BadInputError, match="need `groups`"):
        narrow(talk("Hello"), shortlist="groups")


@pytest.mark.parametrize(
    ("conversation", "size"),
    [
        (talk("cancel"), 1),
        (talk("cancel", called("cancel_loan")), 1),
        (talk("zebra"), 3),
        (talk("cancel", called("cancel_loan", [])), 3),
        (talk("cancel", *[called("undo", "Error: no such tool", "error")] * 3), 3),
    ],
)
def test_the_list_widens_once_when_nothing_fits(conversation, size):
    assert len(narrow(conversation, shortlist="bm25", top_k=1, widen=True)[0].kept) == size
    assert len(narrow(conversation, shortlist="bm25", top_k=1)[0].kept) == 1


def embedding_provider(url):
    def answer(body):
        vectors = [[1.0 + 9 * ("cancel" in text.lower()), 3.0] for text in body["input"]]
        return {"data": [{"index": at, "embedding": vector} for at, vector in enumerate(vectors)][::-1]}

    provider = Scripted(answer)
    provider.endpoint = url
    return provider


def test_the_providers_vectors_are_cached_for_tools_and_not_for_requests():
    provider, options = (
        embedding_provider("one"),
        {"shortlist": "embedding", "embedding_model": "m", "top_k": 1},
    )
    for _ in range(2):
        [narrowing] = narrow(talk("cancel it"), provider, **options)
    assert (narrowing.kept, narrowing.usage.prompt_tokens) == (["cancel_loan"], 7)
    assert [body["input"] == ["cancel it"] for _, body in provider.requests] == [False, True, True]
    assert (home("vectors") / "vectors.sqlite").exists()


def test_two_servers_never_share_vectors():
    for provider in map(embedding_provider, ("two", "three")):
        asyncio.run(ProviderEmbedder(provider, "m").embed_stored(["text"]))
        assert len(provider.requests) == 1


@pytest.mark.parametrize("request_text", ["", "\ud83d cancel", "取消" * 50_000, "a" * 100_000], ids=len)
def test_any_text_can_be_ranked(request_text):
    assert len(narrow(talk(request_text), shortlist="hybrid", top_k=2)[0].kept) == 2


def test_a_damaged_cache_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALKIT_HOME", str(tmp_path))
    (home("vectors") / "vectors.sqlite").write_text("not a database" * 100)
    with pytest.raises(BadInputError, match=r"vectors\.sqlite"):
        narrow(talk("cancel"), shortlist="embedding")
