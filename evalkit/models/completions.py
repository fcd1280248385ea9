"""Ask a model for text, with no tools, in whichever way it takes. The judge and a simulated user do."""

import logging
from typing import NamedTuple

from evalkit.models.errors import NeedsResponsesError, NotServedError, RejectedError
from evalkit.models.provider import Provider
from evalkit.records import Json, Usage
from evalkit.wire import read_response
from evalkit.wire.apis import CHAT, RESPONSES

_log = logging.getLogger(__name__)


class _Form(NamedTuple):
    path: str
    structured: bool


_FORMS = [_Form(path, structured) for path in (CHAT.path, RESPONSES.path) for structured in (True, False)]


class Completer:
    """Tries Chat Completions, then Responses, each with the schema and then without. It keeps what works."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._proved: dict[bool, _Form] = {}
        """The form that has worked, for requests with a schema and for those with none."""

    async def complete(
        self,
        messages: list[Json],
        schema: Json | None = None,
        count: int = 1,
        temperature: float | None = None,
    ) -> tuple[list[str], Usage]:
        """Up to `count` answers; a provider may give just one. Raises when no form is answered.

        The messages must ask for the schema's form too, since a provider may refuse or ignore `schema`.
        """
        has_schema = schema is not None
        forms = [form for form in _FORMS if has_schema or not form.structured]
        if has_schema in self._proved:
            forms = [self._proved[has_schema]]
        errors: dict[_Form, Exception] = {}
        for form in forms:
            request = self._request(form, messages, schema, count)
            if temperature is not None:
                request["temperature"] = temperature
            try:
                answer, usage = await self._provider.post(form.path, request)
            except (RejectedError, NotServedError) as error:
                _log.debug("no answer from %s: %s", form, error)
                errors[form] = error
                continue
            self._proved[has_schema] = form
            responses = CHAT.alternatives(answer) if form.path == CHAT.path else [answer]
            return [read_response(response).text for response in responses], usage
        # The error that says most is that of the plainest request, in the API that the model serves.
        raise errors[min(errors, key=lambda it: (isinstance(errors[it], NeedsResponsesError), it.structured))]

    def _request(self, form: _Form, messages: list[Json], schema: Json | None, count: int) -> Json:
        request: Json = {"model": self._provider.model}
        wanted = {"name": "answer", "strict": True, "schema": schema}
        if form.path == RESPONSES.path:
            request |= {"input": messages, "store": False}
            if form.structured:
                request["text"] = {"format": {"type": "json_schema", **wanted}}
            return request
        request["messages"] = messages
        if count > 1:
            request["n"] = count
        if form.structured:
            request["response_format"] = {"type": "json_schema", "json_schema": wanted}
        return request
