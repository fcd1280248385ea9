"""Fill in the settings that depend on the provider."""

from typing import TYPE_CHECKING

from evalkit.models.choice import LOCAL_MODEL, is_local
from evalkit.models.errors import NotServedError, ProviderError
from evalkit.records import Conversation, Setup, Tool
from evalkit.routing import make_router
from evalkit.runs.settings import Settings

if TYPE_CHECKING:
    from evalkit.models.pool import Pool

LOCAL = {"sample": 20, "repetitions": 1, "concurrency": 1}
"""What two cores finish in five minutes. More turns in flight would each have to read the prompt anew."""
HOSTED = {"sample": "all", "repetitions": 3, "concurrency": 16}


class Defaults:
    """Asks the provider each question once, however many variants there are."""

    def __init__(self, pool: "Pool") -> None:
        self._pool = pool
        self._model: str | None = None
        self._router: str | None = None

    async def applied(self, settings: Settings) -> Settings:
        local = is_local(settings.model)
        model = settings.model or await self.model()
        chosen = {
            name: getattr(settings, name) or value for name, value in (LOCAL if local else HOSTED).items()
        }
        if local and settings.temperature is None and chosen["repetitions"] == 1:
            chosen["temperature"] = 0  # one sample of a small model's own 0.8 would be mostly noise
        if settings.routed and not settings.router:
            chosen["router"] = "embedding" if local else await self._best_router(model)
        keeps_its_own = settings.agent and not settings.model and not local
        chosen["model"] = None if keeps_its_own else model
        return settings.but(judge_model=settings.judge_model or model, **chosen)

    async def model(self) -> str:
        self._model = self._model or (LOCAL_MODEL if is_local(None) else await self._pool.hosted_default())
        return self._model

    async def _best_router(self, model: str) -> str:
        """The Decisions API where the provider has it, found out with one small question."""
        if self._router is None:
            tools = [Tool(name="clock", description="Tell the time.")]
            router = make_router("decisions", await self._pool.provider(model))
            try:
                await router.decide(Conversation(user="What time is it?", setup=Setup(tools=tools)), tools)
                self._router = "decisions"
            except (NotServedError, ProviderError):
                self._router = "embedding"
        return self._router
