"""The gated variant, for production."""

from pathlib import Path
from typing import TYPE_CHECKING

from opentelemetry import trace

from evalkit._util.threads import wait_for
from evalkit.agents.variants import Variant
from evalkit.phoenix.spans import emit_decision
from evalkit.production.client import ClientProvider, Gate
from evalkit.production.transport import Client, intercepted, sdk_of
from evalkit.records import BadInputError, Decision, Setup, Tool
from evalkit.routing import RoutingOptions, make_narrower, make_router
from evalkit.suites import load_suite

if TYPE_CHECKING:
    from evalkit.routing.options import Shortlist


def gate(
    client: Client,
    *,
    threshold: float,
    router: str | None = None,
    suite: Path | str | None = None,
    narrowed: bool = False,
    shortlist: "Shortlist | None" = None,
    top_k: int | None = None,
    timeout: float = 5,
    tracer: trace.Tracer | None = None,
) -> Client:
    """A copy of the client that asks the router first, and holds the model to a confident pick.

    Args:
        client: An `OpenAI`, `AzureOpenAI` or `Anthropic` client, or an async one. It is not changed, and the
            copy shares its connections.
        threshold: The confidence, from 0 to 1, at which a pick holds.
        router: `decisions` or `logprobs`, which ask through the client, or `embedding`. By default
            `decisions`; Anthropic serves neither of the first two, so there it is `embedding`.
        suite: Supplies the example requests and groups that the threshold was calibrated with.
        narrowed: Offer the model only the picked tool.
        shortlist: Ranks the tools before the router sees them.
        top_k: How many tools the shortlist keeps.
        timeout: The seconds that the router may take. When it is late or fails, the request goes as it was.
        tracer: Gets a span for each decision; by default OpenTelemetry's global one.

    Raises:
        BadInputError: An argument is wrong, or the suite cannot be loaded.
    """
    if not 0 <= threshold <= 1:
        raise BadInputError(f"threshold {threshold}: a confidence is between 0 and 1")
    on_anthropic = sdk_of(client).__name__ == "anthropic"
    router = router or ("embedding" if on_anthropic else "decisions")
    if on_anthropic and router in ("decisions", "logprobs"):
        raise BadInputError(f"Anthropic does not serve the {router} router; use `embedding`")
    if router == "evidence" or shortlist == "delegate":
        raise BadInputError("the evidence router and delegation need a case, so they run in experiments only")
    setup = load_suite(str(suite)).setup if suite else Setup()
    provider = ClientProvider(str(getattr(client, "base_url", "")))
    picker = make_router(router, provider)
    narrower = make_narrower(RoutingOptions(shortlist=shortlist, top_k=top_k), provider, router)
    first = setup if suite else Setup(tools=[Tool(name="clock", description="Tell the time.")])
    wait_for(narrower.prepare(first))  # so that no request waits for an embedding model to load
    wait_for(picker.prepare(first))
    spans = tracer or trace.get_tracer("evalkit")
    metadata = {"variant": "narrowed" if narrowed else "gated"}

    def report(decision: Decision, request: str) -> None:
        emit_decision(spans, decision, request, metadata)

    variant = Variant(provider, narrower, picker, threshold, narrowed=narrowed)
    return intercepted(client, Gate(variant, setup, timeout, report).respond)
