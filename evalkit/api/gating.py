"""The gated variant, for production."""

from pathlib import Path
from typing import TYPE_CHECKING

from opentelemetry import trace

from evalkit._util.threads import wait_for
from evalkit.agents.variants import Variant
from evalkit.bridge.intercept import Client, intercepted
from evalkit.phoenix.spans import emit_decision
from evalkit.production.client import CLIENT_PROVIDER, Gate
from evalkit.records import BadInputError, Decision, Setup, Tool
from evalkit.routing import RoutingOptions, make_narrower, make_router
from evalkit.suites import load_suite

if TYPE_CHECKING:
    from evalkit.routing.options import Shortlist


def gate(
    client: Client,
    *,
    threshold: float,
    router: str = "decisions",
    suite: Path | str | None = None,
    narrowed: bool = False,
    shortlist: "Shortlist | None" = None,
    top_k: int | None = None,
    timeout: float = 5,
    tracer: trace.Tracer | None = None,
) -> Client:
    """A copy of the client that asks the router first, and holds the model to a confident pick.

    `suite` supplies the example requests and groups that the threshold was calibrated with. When the router
    fails, or takes more than `timeout` seconds, the request goes as it was. Each decision is a span on
    `tracer`, by default OpenTelemetry's global one.
    """
    if not 0 <= threshold <= 1:
        raise BadInputError(f"threshold {threshold}: a confidence is between 0 and 1")
    if router == "evidence" or shortlist == "delegate":
        raise BadInputError("the evidence router and delegation need a case, so they run in experiments only")
    setup = load_suite(str(suite)).setup if suite else Setup()
    picker = make_router(router, CLIENT_PROVIDER)
    narrower = make_narrower(RoutingOptions(shortlist=shortlist, top_k=top_k), CLIENT_PROVIDER, router)
    first = setup if suite else Setup(tools=[Tool(name="clock", description="Tell the time.")])
    wait_for(narrower.prepare(first))  # so that no request waits for an embedding model to load
    wait_for(picker.prepare(first))
    spans = tracer or trace.get_tracer("evalkit")
    metadata = {"variant": "narrowed" if narrowed else "gated"}

    def report(decision: Decision, request: str) -> None:
        emit_decision(spans, decision, request, metadata)

    variant = Variant(CLIENT_PROVIDER, narrower, picker, threshold, narrowed=narrowed)
    return intercepted(client, Gate(variant, setup, timeout, report).respond)
