"""The APIs that evalkit speaks, as well as reads."""

from evalkit.wire.anthropic import Anthropic
from evalkit.wire.chat import Chat
from evalkit.wire.dialect import Dialect
from evalkit.wire.gemini import Gemini
from evalkit.wire.responses import Responses

CHAT = Chat()
RESPONSES = Responses()
ANTHROPIC = Anthropic()
GEMINI = Gemini()
DIALECTS: dict[str, Dialect] = {each.name: each for each in (CHAT, RESPONSES, ANTHROPIC, GEMINI)}


def dialect_at(path: str) -> Dialect | None:
    """The dialect of a URL's path, or of a path that `Provider.post` is given."""
    return next((each for each in DIALECTS.values() if path == each.path or each.serves(path)), None)
