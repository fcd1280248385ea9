"""Everything that decides how one variant is run. It is stored with the run, which is how a resume knows."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from evalkit.records import BadInputError, Json, Record
from evalkit.routing import RoutingOptions

VariantName = Literal["as-shipped", "always-enforced", "gated", "narrowed"]
ALL_VARIANTS: tuple[VariantName, ...] = ("as-shipped", "always-enforced", "gated")
ADJUSTABLE = {"concurrency", "request_timeout", "max_tokens", "max_cost", "phoenix", "ray"}
"""What a resume may change, since no result depends on it."""


class Settings(Record):
    """None stands for a default that depends on the provider."""

    suite: str = "toy_store"
    profile: str | None = None
    catalogue: str | None = None
    """A file of other tools, with which the suite's are padded to `tool_count`."""
    tool_count: PositiveInt | None = None
    sample: PositiveInt | Literal["all"] | None = None
    repetitions: PositiveInt | None = None

    variant: VariantName = "as-shipped"
    name: str | None = Field(None, pattern=r"^\w[\w.+-]*$")
    """The run's folder and label; by default the variant."""
    router: str | None = None
    threshold: float = Field(0.7, ge=0, le=1)
    routing: RoutingOptions = RoutingOptions()

    agent: str | None = None
    output_tools: list[str] = []
    """Tools through which a user's agent gives its answer."""
    model: str | None = None
    api: Literal["chat", "responses"] = "chat"
    temperature: NonNegativeFloat | None = None
    max_steps: PositiveInt = 8
    tool_timeout: PositiveFloat = 30
    agent_timeout: PositiveFloat = 300

    judge: bool = True
    judge_model: str | None = None
    voter: Literal["evalkit", "phoenix"] = "evalkit"
    trust_judge: bool = False

    concurrency: PositiveInt | None = None
    request_timeout: PositiveFloat | None = None
    max_tokens: PositiveInt | None = None
    max_cost: PositiveFloat | None = None
    phoenix: bool = True
    ray: str | None = None

    @property
    def label(self) -> str:
        return self.name or self.variant

    @property
    def routed(self) -> bool:
        return self.variant != "as-shipped"

    @property
    def gate(self) -> float | None:
        """The threshold, in the variants that have one."""
        return self.threshold if self.variant in ("gated", "narrowed") else None


def checked_settings(given: Json, *, as_flags: bool = False) -> Settings:
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        mistake = error.errors()[0]
        name = str(mistake["loc"][0])
        name = f"--{name.replace('_', '-')}" if as_flags else name
        raise BadInputError(f"{name} {mistake['input']!r}: {mistake['msg']}") from None
