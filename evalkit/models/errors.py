"""What can go wrong with a model request. This module does not load the SDK."""

from typing import Any

from evalkit.records import BadInputError, Step


class ProviderError(Exception):
    """A request failed, and is not tried again. The turn that made it is an `error`, and the run goes on."""

    permanent = False
    """Whether the same request would fail again later, so that resuming the run cannot help."""


class RejectedError(ProviderError):
    """The provider refused this request with the status `code`. `param` is the parameter that it blames."""

    permanent = True

    def __init__(self, message: str, code: int, param: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.param = param


class MalformedCallError(ProviderError):
    """The model wrote a call that the provider could not accept. The model failed, so it is not asked again.

    `generation` is what the model wrote, where the provider says. `step` is that as a record, and `pin`
    is how the model was being held to a router's pick, if it was.
    """

    permanent = True

    def __init__(self, message: str, generation: str = "") -> None:
        super().__init__(message)
        self.generation = generation
        self.step = Step(text=generation)
        self.pin: Any = None


class TransientError(ProviderError):
    """A rate limit, server fault, time-out or broken connection. `code` is None when nothing answered."""

    def __init__(self, message: str, code: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.code = code
        self.retry_after = retry_after


class NotServedError(BadInputError):
    """The provider has no such model or endpoint."""


class NeedsResponsesError(NotServedError):
    """The model does not take this request through Chat Completions, and the provider points to Responses."""
