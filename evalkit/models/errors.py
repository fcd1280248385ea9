"""What can go wrong with a model request. This module does not load the SDK."""

from evalkit.records import BadInputError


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


class TransientError(ProviderError):
    """A rate limit, server fault, time-out or broken connection. `code` is None when nothing answered."""

    def __init__(self, message: str, code: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.code = code
        self.retry_after = retry_after


class NotServedError(BadInputError):
    """The provider has no such model or endpoint."""
