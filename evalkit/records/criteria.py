"""What a study must show in order to pass. It is stored with each run before the run starts."""

from typing import Literal, Self

from pydantic import Field, model_validator

from evalkit.records.base import Record
from evalkit.records.verdict import Stage

Amount = Literal["latency", "tokens", "cost"]
MetricName = (
    Literal["passed"]
    | Stage
    | Literal["judge", "unnecessary_calls", "invalid_arguments", "abstention", "unfinished_replies"]
    | Amount
)


class Criterion(Record):
    """One condition on one metric. A rate is a share from 0 to 1; latency is in seconds, cost in dollars."""

    metric: MetricName
    arm: str | None = None
    """The run that it applies to; None for every run that stores it."""
    at_most: float | None = None
    at_least: float | None = None
    total: bool = False
    """The bound is on the sum over turns, such as a count of replies, and not on the mean."""
    no_worse_than: str | None = None
    margin: float | None = Field(default=None, ge=0)
    """Makes `no_worse_than` strict: the whole interval must rule out a loss larger than this."""
    better_than: str | None = None

    @model_validator(mode="after")
    def _one_condition(self) -> Self:
        bounds = [bound for bound in (self.at_most, self.at_least) if bound is not None]
        if len(bounds) + bool(self.no_worse_than) + bool(self.better_than) != 1:
            raise ValueError("give exactly one of at_most, at_least, no_worse_than and better_than")
        if self.total and not bounds:
            raise ValueError("total goes with at_most or at_least")
        if self.margin is not None and not self.no_worse_than:
            raise ValueError("margin goes with no_worse_than")
        is_rate = self.metric not in ("latency", "tokens", "cost") and not self.total
        if is_rate and not all(0 <= bound <= 1 for bound in bounds):
            raise ValueError(f"{self.metric} is a share from 0 to 1; add `total: true` to bound a count")
        return self


class Criteria(Record):
    """The model of `RunInfo.criteria`."""

    require: list[Criterion] = []
    confidence_gap: float | None = Field(default=None, gt=0, le=1)
    """How much less often the least confident third must pass than the most confident, for confidence to
    count as predicting failure. Without it `calibrate` uses 0.2 and `compare` does not report on it."""
