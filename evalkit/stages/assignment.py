"""Maximum bipartite matching. SciPy has one, but takes longer to import than a log takes to score."""


def assign(fits: list[list[int]]) -> dict[int, int]:
    """Give as many takers as possible a place each; `fits[taker]` lists the places that suit it.

    Returns the taker of each place. When not all can be placed, earlier takers win.
    """
    holders: dict[int, int] = {}

    def seat(taker: int, tried: set[int]) -> bool:
        for place in sorted(fits[taker], key=holders.__contains__):
            if place not in tried:
                tried.add(place)
                if place not in holders or seat(holders[place], tried):
                    holders[place] = taker
                    return True
        return False

    for taker in range(len(fits)):
        seat(taker, set())
    return holders
