"""What an agent is given for one turn, and how it can fail."""

from dataclasses import dataclass

from evalkit.records import Case, Json


class CrashError(Exception):
    """The agent raised, or its command ended with a failing status."""


@dataclass(frozen=True)
class Handover:
    case: Case
    base_url: str
    api_key: str
    model: str

    def data(self) -> Json:
        """A function's parameters by name, and a command's input. It holds no label, and is a copy."""
        given = self.case.input.model_dump(mode="json")
        message, history = given["user_message"], given["history"]
        return {
            "user_message": message,
            "history": history,
            "messages": [*history, {"role": "user", "content": message}],
            "context": self.case.context.model_dump(mode="json"),
            "base_url": self.base_url,
            "api_key": self.api_key,
            "model": self.model,
        }

    def unlabelled(self) -> Case:
        case = self.case
        return Case(id=case.id, input=case.input, context=case.context).model_copy(deep=True)
