"""A profile: the same suite, with other names and descriptions for its tools."""

from dataclasses import replace

from evalkit.records import Tool
from evalkit.suites.names import Renaming
from evalkit.suites.spec import Wording
from evalkit.suites.suite import Suite


def apply_profile(suite: Suite, profile: str, wordings: dict[str, Wording]) -> Suite:
    renaming = Renaming({name: wording.name or name for name, wording in wordings.items()})
    texts = {
        renaming.name(name): it.description for name, it in wordings.items() if it.description is not None
    }

    def reworded(tools: list[Tool]) -> list[Tool]:
        return [it.but(description=texts.get(it.name, it.description)) for it in tools]

    setup, cases = renaming.setup(suite.setup), [renaming.case(case) for case in suite.cases]
    return replace(
        suite,
        profile=profile,
        setup=setup.but(tools=reworded(setup.tools or [])),
        cases=[it.but(tools=reworded(it.tools)) if it.tools else it for it in cases],
        originals={case.id: case for case in suite.cases},
        runnable=frozenset(map(renaming.name, suite.runnable)),
        results=renaming.keys(suite.results),
        runners=renaming.keys(suite.runners),
    )
