"""An arm's `env`: the variables that its agent and tools see.

A run stores its settings, so a secret is given as `${NAME}`, and read from the command's own environment.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from evalkit._util.secrets import redact, register_named
from evalkit.bridge.environment import set_variables
from evalkit.models.choice import PROVIDER_VARIABLES
from evalkit.records import BadInputError

Variables = Mapping[str, str | None]
"""None removes a variable."""

_REFERENCE = re.compile(r"\$\{(\w+)\}")


def check_variables(variables: Variables) -> None:
    """Raises ValueError, which quotes no value, for a variable that an arm cannot have."""
    for name, value in variables.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name) or "\0" in (value or ""):
            raise ValueError("a variable's name is letters, digits and _, and its value is text")
        if name in PROVIDER_VARIABLES:
            raise ValueError(f"an arm's provider is not set by {name}; write `model: NAME@URL#KEY_VARIABLE`")
        if value and not _REFERENCE.search(value):
            register_named({name: value})
        if value and redact(value) != value:
            raise ValueError(
                f"{name} holds a secret, which the run would store; "
                "put it in a variable of your own, and write ${THAT_VARIABLE} here"
            )


def environment_of(variables: Variables) -> dict[str, str]:
    """This process's variables, with the arm's. Raises BadInputError for a reference to one that is unset."""
    environment = {name: value for name, value in os.environ.items() if name not in variables}
    for name, value in variables.items():
        if value is not None:
            for source in _REFERENCE.findall(value):
                if source not in os.environ:
                    raise BadInputError(f"an arm's env takes {name} from ${{{source}}}, which is not set")
            environment[name] = _REFERENCE.sub(lambda found: os.environ[found[1]], value)
            register_named({name: environment[name]})
    return environment


@contextmanager
def applied(variables: Variables) -> Iterator[None]:
    """For importing an arm's code in the command's own process, where it is checked but never played."""
    wanted = environment_of(variables)
    before = {name: os.environ.get(name) for name in variables}
    set_variables({name: wanted.get(name) for name in variables})
    try:
        yield
    finally:
        set_variables(before)
