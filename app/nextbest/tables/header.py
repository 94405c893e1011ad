"""Finding a table's header among its first rows, and matching its names to the wanted ones."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from statistics import median
from typing import NamedTuple

from nextbest.errors import TableError, listed, suggestion
from nextbest.spec.values import folded
from nextbest.tables.cells import MISSING, Cell, readings

ROWS_SEARCHED = 50

Rows = Sequence[Sequence[Cell]]


class Header(NamedTuple):
    position: int
    score: tuple[int, float]
    """The wanted names that it holds, then the table's width. It ranks separators and sheets."""
    doubt: str | None
    """Why the row cannot be trusted, if so."""


def find_header(rows: Rows, wanted: Sequence[str]) -> Header:
    """The first row with the most wanted names, unless it is a title or a row of data.

    Names alone are not enough, since a title may mention one, and a column `disease` may hold the
    value "disease". `rows` must not be empty.
    """
    keys = set(map(name_key, wanted))
    names = [len(keys.intersection(map(name_key, row))) for row in rows]
    comments = len(list(takewhile(lambda row: not row or str(row[0])[:1] == "#", rows[:-1])))
    if comments and names[comments] > max(names[:comments]):
        best, doubt = comments, None
    # A row that holds every one of several wanted names needs no other evidence.
    elif len(keys) > 1 and len(keys) in names:
        best, doubt = names.index(len(keys)), None
    else:
        best, doubt = _likeliest_header(rows, names, keys)
    below = [len(row) for row in rows[best + 1 :] if any(row)] or [len(rows[best])]
    return Header(best, (names[best], min(_filled(rows[best]), median(below))), doubt)


def _likeliest_header(rows: Rows, names: list[int], keys: set[str]) -> tuple[int, str | None]:
    """Its position, and any doubt about it. `names` counts the wanted names in each row."""
    best, doubt = 0, None
    for at, row in enumerate(rows[1:], 1):
        is_better = (names[at], width(row)) > (names[best], width(rows[best]))
        if not _is_title(rows[best], row):
            is_rival = is_better or (0 < names[at] == names[best] and row != rows[best])
            wins = is_rival and _continues_header(rows, best, at, keys)
            if wins and not is_better:
                doubt = f"row {best + 1} and row {at + 1} could each be the header; remove one"
                continue
        elif is_better and all(_is_title(above, row) for above in rows[best:at]):
            wins = True
        else:
            wins = names[best] <= 1 < _filled(row) and _continues_header(rows, best, at, keys)
        if wins:
            best, doubt = at, None
    is_repeated = any(names[:best]) or _recurs(rows, best, keys)
    if names[best] and is_repeated and _is_data(rows, best, keys):
        doubt = f"row {best + 1} looks like data; start the table with a row of names"
    return best, doubt


def _is_title(row: Sequence[Cell], later: Sequence[Cell]) -> bool:
    """Whether a row is too short to head a later one. R writes a header that is one name short."""
    return _filled(row) < 2 or width(row) < width(later) - 1


def _continues_header(rows: Rows, first: int, at: int, keys: set[str]) -> bool:
    """Whether the row looks like names, and no data has begun since the row `first`."""
    between = (i for i in range(first + 1, at) if not _is_title(rows[i], rows[at]))
    return all(sum(_votes(rows, i, keys)) > 0 for i in (*between, at))


def _is_data(rows: Rows, at: int, keys: set[str]) -> bool:
    """Whether the row has more numbers than names, and they do not just number the columns."""
    numbers = [cell for cell in rows[at] if readings(cell)]
    if any(numbers == [str(start + i) for i in range(len(numbers))] for start in (0, 1)):
        return False
    return len(numbers) > sum(vote > 0 for vote in _votes(rows, at, keys))


def _recurs(rows: Rows, at: int, keys: set[str]) -> bool:
    """Whether the row's wanted names occur again in their columns, as values do."""
    columns = (
        _below(rows, at, i)[cell] for i, cell in enumerate(rows[at]) if name_key(cell) in keys
    )
    return all(columns)


def _votes(rows: Rows, at: int, keys: set[str]) -> Iterator[int]:
    """Evidence from a row's cells: above zero for a header, and below zero for data.

    A number is data, and a text above numbers is a name. Weaker signs are a text that recurs in
    its column, and one that does not where the others do.
    """
    for position, cell in enumerate(rows[at]):
        below = _below(rows, at, position)
        if readings(cell):
            yield -2
        elif cell in below:
            yield -1
        elif name_key(cell) in MISSING or name_key(cell) in keys:
            continue
        elif 2 * sum(count for other, count in below.items() if readings(other)) > below.total():
            yield 2
        elif len(below) < below.total():
            yield 1


def _below(rows: Rows, at: int, position: int) -> Counter[Cell]:
    cells = (row[position] for row in rows[at + 1 :] if position < len(row))
    return Counter(cell for cell in cells if name_key(cell) not in MISSING)


def width(row: Sequence[Cell]) -> int:
    """The number of cells up to the last one that is filled."""
    return next((at + 1 for at in reversed(range(len(row))) if row[at]), 0)


def _filled(row: Sequence[Cell]) -> int:
    return sum(map(bool, row))


def column_names(header: Sequence[Cell], wanted: Sequence[str], source: str) -> list[str]:
    """The header's names. One that loosely matches a wanted name takes that name's spelling."""
    names = [str(cell) for cell in header]
    if not any(names):
        raise TableError(f"{source} is empty")
    exact = set(names).intersection(wanted)
    spelling = {name_key(name): name for name in wanted if name not in exact}
    names = [name if name in exact else spelling.get(name_key(name), name) for name in names]
    refuse_repeated(wanted, names, source)
    return names


def refuse_repeated(wanted: Sequence[str], names: Sequence[str], source: str) -> None:
    counts = Counter(names)
    if repeated := [name for name in wanted if counts[name] > 1]:
        raise TableError(
            f"{source} has more than one column {listed(repeated)}; rename or drop one"
        )


def require(wanted: Sequence[str], names: Sequence[str], source: str, remedy: str = "") -> None:
    present, needed = set(names), set(wanted)
    if missing := [name for name in wanted if name not in present]:
        others = [name for name in names if name not in needed] or names
        hint = suggestion(missing[0], others)
        raise TableError(f"{source} has no column {listed(missing)}; {hint}{remedy}")


def name_key(name: Cell) -> str:
    """A key that all spellings of a column's name share."""
    return folded(str(name).replace("_", " "))
