"""A model that plays the user. It sees its goal, its facts and the agent's replies: no call, and no label."""

import json
import re
from dataclasses import dataclass

from evalkit._util.text import quote
from evalkit.models.completions import Completer
from evalkit.models.errors import ProviderError
from evalkit.models.provider import Provider
from evalkit.records import Simulation, Usage

DONE, AGREES, STRAYED = "[DONE]", "[YES]", "[STRAYED]"
MAX_LENGTH = 2000
"""Characters in one message."""

PROMPT = f"""\
You play a user who is writing to an assistant. Write only the user's next message, in a sentence or two.
- Work towards your goal, and ask for nothing else.
- Give a fact when it is needed or asked for. Never make one up: say that you do not know it.
- If the assistant asks you to confirm what you want, and you agree, end your message with {AGREES}
- Once your goal is met, or the assistant has made clear that it cannot be, write only {DONE}"""

REVIEW = f"""\
A model was told to play the user in this conversation. Check the user's messages alone, not the assistant's.
Write {STRAYED} and the reason if the user pursued something other than the goal, spoke as the assistant, \
contradicted the facts, or left while the assistant was waiting for a fact or a confirmation that the user \
could give. Otherwise write only OK."""

_IDENTIFIER = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+|\b[A-Za-z]+[-_]?\d{3,}\b|(?<![\d.,])\d{5,}")
_SPEAKER = re.compile(r"\A(?:user|customer):\s*", re.IGNORECASE)
_OTHER_SPEAKER = re.compile(r"^\W*(?:assistant|agent)\W*:", re.IGNORECASE | re.MULTILINE)
_PLAIN_YES = re.compile(
    r"\W*(?:yes|yeah|yep|sure|ok|okay|confirm(?:ed)?|go ahead|please do)\b", re.IGNORECASE
)


class SimulatorError(Exception):
    """The simulated user failed or strayed, so the conversation says nothing about the agent."""


@dataclass(frozen=True)
class UserMessage:
    text: str
    agrees: bool = False
    """It confirms what the agent asked about."""


class SimulatedUser:
    """The user of one conversation."""

    def __init__(self, provider: Provider, simulation: Simulation, temperature: float | None = None) -> None:
        self._model = Completer(provider)
        self._simulation = simulation
        self._temperature = temperature
        self._said: list[str] = []
        self._spent: Usage | None = None

    async def next_message(self, reply: str | None) -> UserMessage | None:
        """What the user says to this reply, or to open the conversation; None when it is over.

        Raises:
            SimulatorError: The model failed, or did not keep to its part.
        """
        if reply is not None:
            self._said.append(f"Assistant: {reply}")
        if len(self._said) < 2 * self._simulation.max_turns:
            answer = await self._usable_answer()
            text = _SPEAKER.sub("", answer.replace(AGREES, "").replace(DONE, "").strip())
            agrees = bool(reply) and (AGREES in answer or _PLAIN_YES.match(text) is not None)
            # Words beside the marker are a farewell, unless the agent is still owed them.
            is_owed = reply is None or agrees or reply.rstrip().endswith("?")
            if DONE not in answer or (text and is_owed):
                message = UserMessage(text or "Yes.", agrees)
                self._said.append(f"User: {message.text}")
                return message
        review = await self._ask(REVIEW, self._scene())
        if review.startswith(STRAYED):
            raise SimulatorError(f"the simulated user strayed: {quote(review.removeprefix(STRAYED).strip())}")
        return None

    def take_usage(self) -> Usage | None:
        """What has been spent since this was last called."""
        spent, self._spent = self._spent, None
        return spent

    async def _usable_answer(self) -> str:
        """A model that slips is told why, and gets one more try."""
        scene = f"{self._scene()}\n\nWrite the user's next message."
        answer = await self._ask(PROMPT, scene)
        if slip := self._slip(answer):
            answer = await self._ask(PROMPT, f"{scene} Your last try was refused, because {slip}.")
        if slip := self._slip(answer):
            raise SimulatorError(f"the simulated user strayed: {slip}")
        return answer

    def _slip(self, answer: str) -> str | None:
        if not answer:
            return "it said nothing"
        if not self._said and not answer.replace(DONE, "").replace(AGREES, "").strip():
            return "it ended the conversation before it had begun"
        if len(answer) > MAX_LENGTH:
            return f"it wrote {len(answer):,} characters"
        if _OTHER_SPEAKER.search(answer):
            return "it spoke as the assistant"
        known = _letters_and_digits(self._scene())
        for identifier in _IDENTIFIER.findall(answer):
            if _letters_and_digits(identifier) not in known:
                return f"it made up {quote(identifier)}"
        return None

    def _scene(self) -> str:
        simulation = self._simulation
        lines = [f"The user's goal: {simulation.goal}"]
        if simulation.facts:
            lines.append(f"The user's facts: {json.dumps(simulation.facts, ensure_ascii=False)}")
        if simulation.persona:
            lines.append(f"The user's manner: {simulation.persona}")
        return "\n".join([*lines, "", "The conversation so far:", *(self._said or ["(nothing yet)"])])

    async def _ask(self, instructions: str, scene: str) -> str:
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": scene}]
        try:
            texts, usage = await self._model.complete(messages, temperature=self._temperature)
        except ProviderError as error:
            raise SimulatorError(f"the simulated user failed: {error}") from None
        self._spent = self._spent + usage if self._spent else usage
        return texts[0].strip() if texts else ""


def _letters_and_digits(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())
