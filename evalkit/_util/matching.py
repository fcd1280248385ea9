"""Maximum bipartite matching. SciPy has one, but takes longer to import than a log takes to score."""


def maximum_matching(neighbours: list[list[int]]) -> dict[int, int]:
    """Match as many left vertices as possible; `neighbours[left]` lists the right vertices that suit it.

    Returns the left vertex of each matched right one. When not all can be matched, earlier ones win.
    """
    left_of: dict[int, int] = {}

    def augment(left: int, tried: set[int]) -> bool:
        # Free vertices first, which keeps the recursion shallow.
        for right in sorted(neighbours[left], key=left_of.__contains__):
            if right in tried:
                continue
            tried.add(right)
            if right not in left_of or augment(left_of[right], tried):
                left_of[right] = left
                return True
        return False

    for left in range(len(neighbours)):
        augment(left, set())
    return left_of
