"""A stand-in model that can work the bundled helpdesk, and play its user."""

import json
import re
from datetime import date, timedelta

from evalkit.agents import simulated_user
from evalkit.records import NO_TOOL
from tests.support.brain import Brain
from tests.support.provider import StandIn


class HelpdeskModel(StandIn):
    """Shows its brain the whole request, where other brains see only the last turn."""

    def _answer(self, path, body):
        self.brain.messages = body.get("messages") or body["input"]
        return super()._answer(path, body)


class Clerk(Brain):
    """It knows only what the request holds, so an agent that forgets makes it forget."""

    messages = ()

    def _texts(self, role):
        return [it["content"] for it in self.messages if isinstance(it, dict) and it.get("role") == role]

    def route(self, conversation, tools):
        return (
            None if conversation.steps else ("request_leave" if "Yes" in conversation.user else NO_TOOL, 0.9)
        )

    def pick(self, conversation, tools):
        call = None if conversation.steps or not tools else self._call(conversation)
        return call[0] if call and call[0] in {tool.name for tool in tools} else NO_TOOL

    def arguments(self, conversation, tool):
        return self._call(conversation)[1]

    def reply(self, conversation):
        prompt = "".join(self._texts("system"))
        if prompt == simulated_user.REVIEW:
            return self.review(conversation.user)
        if prompt == simulated_user.PROMPT:
            return self.as_user(conversation.user)
        told = self._texts("tool")
        if not told or not (conversation.calls or "again" in conversation.user):
            return "Which one, and shall I go ahead?"
        if "error" in told[-1].lower():
            return "Sorry, that failed."
        facts = json.loads(told[-1])
        return ", ".join(f"{name} is {value}" for name, value in facts.items() if name != "text") + "."

    def as_user(self, scene):
        return ["Is my ticket fixed?", "It is 41.", simulated_user.DONE][scene.count("\nAssistant: ")]

    def review(self, scene):
        return "OK"

    def _call(self, conversation):
        prompt, user = "".join(self._texts("system")), conversation.user
        said = " ".join(self._texts("user"))
        employee = re.search(r"employee (E\d)", prompt)
        if re.search(r"left|balance|try again", user):
            return "get_balance", {"employee": employee[1]}
        if user.startswith("Open a ticket"):
            return "open_ticket", {"text": user.partition(": ")[2]}
        if "ticket" in said and (number := re.search(r"\b4\d\b", user)):
            return "read_ticket", {"ticket_id": int(number[0])}
        if "Yes" in user and "Cancel my leave 70" in said:
            return "cancel_leave", {"leave_id": 70}
        if "Yes" in user and (days := re.findall(r"(\d) days?", said)):
            start = date.fromisoformat(re.search(r"\d{4}-\d\d-\d\d", prompt)[0]) + timedelta(1)
            return "request_leave", {"employee": employee[1], "start": str(start), "days": int(days[-1])}
        return None
