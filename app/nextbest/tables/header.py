"""Finding a table's header by the names that are wanted, however the file spells them."""

from collections import Counter
from collections.abc import Callable, Sequence

from nextbest.errors import TableError, listed, suggestion
from nextbest.spec.values import folded

ROWS_SEARCHED = 50


def header_scorer(wanted: Sequence[str]) -> Callable[[Sequence[object]], tuple[int, int]]:
    """A function that scores a row as a candidate header. The first best row is the header.

    The score is the number of wanted names in the row, and then the number of filled cells.
    """
    keys = set(map(_key, wanted))

    def score(cells: Sequence[object]) -> tuple[int, int]:
        filled = [str(cell) for cell in cells if cell != ""]
        return len(keys.intersection(map(_key, filled))), len(filled)

    return score


def column_names(header: Sequence[object], wanted: Sequence[str], source: str) -> list[str]:
    """The header's names. One that loosely matches a wanted name takes that name's spelling."""
    names = [str(cell) for cell in header]
    while names and not names[-1]:
        names.pop()
    if not names:
        raise TableError(f"{source} is empty")
    exact = set(names).intersection(wanted)
    spelling = {_key(name): name for name in wanted if name not in exact}
    names = [name if name in exact else spelling.get(_key(name), name) for name in names]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise TableError(
            f"{source} has more than one column {listed(repeated)}; rename or drop one"
        )
    return names


def require(wanted: Sequence[str], names: Sequence[str], source: str, remedy: str = "") -> None:
    present, needed = set(names), set(wanted)
    if missing := [name for name in wanted if name not in present]:
        others = [name for name in names if name not in needed] or names
        hint = suggestion(missing[0], others)
        raise TableError(f"{source} has no column {listed(missing)}; {hint}{remedy}")


def _key(name: str) -> str:
    return folded(name.replace("_", " "))
