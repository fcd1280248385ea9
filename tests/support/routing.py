"""A small library desk, and conversations with it, for the tests of routing."""

import asyncio
import json

from evalkit.models.sharing import Answer
from evalkit.records import Call, Conversation, Exchange, Group, Result, Rule, Setup, Step, Tool, Usage
from evalkit.routing import RoutingOptions, make_narrower


def tool(name, description, *examples, needs=None, **fields):
    properties = {
        key: {"type": "string", "description": f"Such as {code}"} for key, code in (needs or {}).items()
    }
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return Tool(name=name, description=description, examples=list(examples), parameters=schema, **fields)


BOOK, LOAN = {"book_id": "BK-101"}, {"loan_id": "LN-1001"}
TOOLS = [
    tool("search_books", "Search for books by subject.", "Find me a book on bees", "Any thrillers?"),
    tool("get_book", "Show one book's details.", "Tell me about BK-310", "Who wrote BK-009?", needs=BOOK),
    tool("reserve_book", "Reserve a book.", "Reserve BK-310 for me", "Put BK-045 on hold", needs=BOOK),
    tool("loan_status", "Look up a loan, or list all loans.", "When is LN-5120 due?", "What do I have out?"),
    tool("cancel_loan", "Cancel a loan.", "Cancel LN-5120", "Call off my last reservation", needs=LOAN),
    tool("call_librarian", "Hand the conversation to a member of staff.", "Let me speak to the manager"),
]
NAMES = [each.name for each in TOOLS]
WRITES = {"reserve_book": Rule(side_effects=True), "cancel_loan": Rule(side_effects=True)}
GROUPS = {
    "books": Group(description="Finding and reserving books", tools=NAMES[:3]),
    "loans": Group(description="Loans that are already out", tools=NAMES[3:5]),
}


def library(**fields):
    return Setup(**{"tools": TOOLS, "policy": WRITES, "escalation": ["call_librarian"], **fields})


def called(name, result="done", status="ok", **arguments):
    text = result if isinstance(result, str) else json.dumps(result)
    outcome = Result(text=text, status=status)
    return Step(calls=[Call(id="1", name=name, raw_arguments=json.dumps(arguments), result=outcome)])


def earlier(user, reply, *steps):
    return Exchange(user=user, steps=[*steps, Step(text=reply)], reply=reply)


def talk(user, *steps, setup=None, **fields):
    return Conversation(setup=setup or library(), user=user, steps=list(steps), **fields)


def narrow(conversation, provider=None, router=None, **options):
    return asyncio.run(make_narrower(RoutingOptions(**options), provider, router).narrow(conversation))


class Scripted:
    """A provider whose answers come from a function of the request."""

    model = "scripted"

    def __init__(self, answer):
        self.answer, self.requests = answer, []

    async def post(self, path, body):
        self.requests.append((path, body))
        return Answer(self.answer(body), Usage(requests=1, prompt_tokens=7))
