"""Whose risk and plan would change from one version of a model to another, and how."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nextbest.api import Faults, Value
from nextbest.cohort.run import Cohort
from nextbest.cohort.workers import as_text
from nextbest.errors import NextbestError, TableError
from nextbest.fhir import wording
from nextbest.model import Model
from nextbest.plan.many import Planners, in_words
from nextbest.plan.tabular import clear_of
from nextbest.report import Section, Table, page
from nextbest.system import write_output
from nextbest.tables.people import People
from nextbest.tables.table import Row

_NOTICEABLE, _MOST_SHOWN = 0.001, 10
_COLUMNS = ["risk_old", "risk_new", "benefit_old", "benefit_new", "steps_added", "steps_dropped"]
_COLUMNS += ["error_old", "error_new"]


class _Answer(NamedTuple):
    row: int
    identifiers: Mapping[str, Value]
    risk: float | None = None
    benefit: float | None = None
    steps: Mapping[str, str] = {}
    """Each step in words, with the label under which it is counted."""
    error: str = ""

    @property
    def figure(self) -> str:
        return (
            "an error"
            if self.error
            else "no figure"
            if self.risk is None
            else wording.percent(self.risk)
        )


class _Pair(NamedTuple):
    old: _Answer
    new: _Answer

    @property
    def added(self) -> list[str]:
        return [step for step in self.new.steps if step not in self.old.steps]

    @property
    def dropped(self) -> list[str]:
        return [step for step in self.old.steps if step not in self.new.steps]

    @property
    def shift(self) -> float:
        is_known = self.old.risk is not None and self.new.risk is not None
        return ((self.new.risk or 0) - (self.old.risk or 0)) * is_known

    @property
    def is_other_kind(self) -> bool:
        """Whether the two differ in giving a figure, or an error."""
        return len({(each.risk is None, bool(each.error)) for each in self}) > 1

    @property
    def size(self) -> tuple[bool, float]:
        return bool(self.is_other_kind or self.added or self.dropped), abs(self.shift)

    @property
    def steps(self) -> list[str]:
        return ["; ".join(self.added), "; ".join(self.dropped)]


def compare(
    old: Model, new: Model, cohort: Cohort, fields: Mapping[str, Any], out: Path | None
) -> list[Table]:
    """Tables that sum it up. With `out`, it writes them as a page, and each change as CSV."""
    paths = [out.with_suffix(suffix) for suffix in (".csv", ".html")] if out else []
    if out and out not in paths:
        raise NextbestError(f"the name {out} must end in .csv or .html")
    if any(path.exists() and cohort.path.exists() and path.samefile(cohort.path) for path in paths):
        raise NextbestError(f"that would replace {cohort.path}; name another file with --out")
    pairs = list(map(_Pair, _answers(old, cohort, fields), _answers(new, cohort, fields)))
    if all(pair.old.error and pair.new.error for pair in pairs):
        first = pairs[0].new
        raise TableError(f"no row of {cohort.path} got a plan. Row {first.row}: {first.error}")
    changed = [pair for pair in pairs if pair.size >= (False, _NOTICEABLE)]
    added = Counter(pair.new.steps[step] for pair in changed for step in pair.added)
    dropped = Counter(pair.old.steps[step] for pair in changed for step in pair.dropped)

    tables = {"Summary": _summary(old, new, pairs)}
    if rows := [
        [s, f"{added[s]:,}", f"{dropped[s]:,}"] for s, _ in (added + dropped).most_common()
    ]:
        tables["Steps that change"] = Table(["Step", "Added for", "Dropped for"], rows)
    largest = heapq.nlargest(_MOST_SHOWN, changed, key=lambda pair: pair.size)
    if rows := [[str(p.new.row), p.old.figure, p.new.figure, *p.steps] for p in largest]:
        header = ["Row", "Old risk", "New risk", "Steps added", "Steps dropped"]
        tables["The largest changes"] = Table(header, rows, is_words=True)
    if out:
        sections = [Section(heading, "", table) for heading, table in tables.items()]
        report = page(f"Two versions: {new.manifest.spec.heading}", sections)
        try:
            write_output({paths[0]: _as_csv(changed, pairs[0]), paths[1]: report})
        except OSError as error:
            raise NextbestError(f"cannot write {out}: {error.strerror}") from None
    return list(tables.values())


def _as_csv(changed: list[_Pair], anyone: _Pair) -> str:
    names = [name for name in anyone.old.identifiers if name in anyone.new.identifiers]
    lines: list[list[Value | None]] = [["row", *clear_of(["row", *_COLUMNS], names), *_COLUMNS]]
    for pair in changed:
        old, new = pair
        figures = (x and round(x, 5) for x in (old.risk, new.risk, old.benefit, new.benefit))
        keys = (new.identifiers[name] for name in names)
        lines.append([new.row, *keys, *figures, *pair.steps, old.error, new.error])
    return "\ufeff" + as_text(lines, ".csv")


def _answers(model: Model, cohort: Cohort, fields: Mapping[str, Any]) -> Iterator[_Answer]:
    settings, table = model.plan_settings(fields), cohort.open(model)
    people, schema = People.survey(table, model.schema, settings.impute), model.schema

    def values_of(row: Row, faults: Faults) -> dict[str, Value]:
        return people.instance(row, schema, settings.impute, faults)

    plans = Planners(model.fitted, settings).plans(table.rows(), values_of)
    for row, (plan, errors) in zip(table.rows(), plans, strict=True):
        answer = partial(_Answer, row.number, people.identifiers(row))
        if plan is None:
            yield answer(error=in_words(errors))
        else:
            steps = {
                step: step.partition(": aim for")[0] for step, _ in wording.steps(plan, schema)
            }
            yield answer(plan.risk_before, plan.benefit.estimate if plan.benefit else None, steps)


def _summary(old: Model, new: Model, pairs: list[_Pair]) -> Table:
    facts = {"Versions": f"{old.version}, and then {new.version}", "People": f"{len(pairs):,}"}
    risks = np.array([(pair.old.risk, pair.new.risk) for pair in pairs], np.float64)
    if len(risks := risks[~np.isnan(risks).any(axis=1)]):
        facts["Mean risk"] = "{:.1%}, and then {:.1%}".format(*risks.mean(axis=0))
        facts["Largest change"] = f"{100 * max((p.shift for p in pairs), key=abs):+z.1f} points"
    counts = {
        "Risk rises by 0.1 points or more": sum(p.shift >= _NOTICEABLE for p in pairs),
        "Risk falls by as much": sum(p.shift <= -_NOTICEABLE for p in pairs),
        "Plan changes": sum(bool(p.added or p.dropped) for p in pairs),
        "Gains or loses a figure": sum(p.is_other_kind for p in pairs),
        "Gets an error from both": sum(bool(p.old.error and p.new.error) for p in pairs),
    }
    facts |= {words: f"{count:,} ({count / len(pairs):.0%})" for words, count in counts.items()}
    is_alike = old.fitted.heading["outcome"] == new.fitted.heading["outcome"]
    notes = [] if is_alike else ["The two name different outcomes, so their risks may not compare."]
    return Table.of_facts(new.name, facts, notes)
