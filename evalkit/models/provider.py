"""What the rest of evalkit needs of a model. This module does not load the SDK."""

from typing import Protocol

from evalkit.models.sharing import Answer
from evalkit.records import Json


class Provider(Protocol):
    """A model that takes OpenAI-style requests. `HttpProvider` is evalkit's own."""

    @property
    def model(self) -> str:
        """The model to name in a request."""

    @property
    def local(self) -> bool:
        """Whether it is the llama.cpp server that evalkit started."""

    @property
    def endpoint(self) -> str:
        """Tells providers apart in caches: `local`, or the base URL with no user-info or query."""

    async def post(self, path: str, body: Json) -> Answer:
        """Send a request to a path such as `/chat/completions`. Raises ProviderError when it fails."""
