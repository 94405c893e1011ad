"""Whose risk and plan would change from one version of a model to another, and how."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nextbest.api import Faults, Value
from nextbest.arrays import Floats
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
    row: Row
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


def compare(
    old: Model, new: Model, cohort: Cohort, fields: Mapping[str, Any], out: Path | None
) -> list[Table]:
    """Tables that sum it up. With `out`, it writes them as a page, and each change as CSV."""
    paths = [out.with_suffix(suffix) for suffix in (".csv", ".html")] if out else []
    if out and out not in paths:
        raise NextbestError(f"the name {out} must end in .csv or .html")
    if any(path.exists() and cohort.path.exists() and path.samefile(cohort.path) for path in paths):
        raise NextbestError(f"that would replace {cohort.path}; name another file with --out")
    counts, added, dropped = Counter[str](), Counter[str](), Counter[str]()
    risks, lines, largest = [], [], list[tuple[tuple[bool, float, int], list[str]]]()
    for before, after in zip(
        _answers(old, cohort, fields), _answers(new, cohort, fields), strict=True
    ):
        if not counts["people"]:
            names = [name for name in before.identifiers if name in after.identifiers]
        gained = [step for step in after.steps if step not in before.steps]
        lost = [step for step in before.steps if step not in after.steps]
        shift, is_other_kind = 0.0, before.figure != after.figure
        if before.risk is not None and after.risk is not None:
            risks.append((before.risk, after.risk))
            shift, is_other_kind = after.risk - before.risk, False
        has_other_plan, has_errors = bool(gained or lost), bool(before.error and after.error)
        counts.update(people=1, up=shift >= _NOTICEABLE, down=shift <= -_NOTICEABLE)
        counts.update(plan=has_other_plan, kind=is_other_kind, errors=has_errors)
        if has_errors and counts["errors"] == 1:
            first_error = f"Row {after.row.number}: {after.error}"
        if not (has_other_plan or is_other_kind or abs(shift) >= _NOTICEABLE):
            continue
        added.update(after.steps[step] for step in gained)
        dropped.update(before.steps[step] for step in lost)
        steps, keys = ["; ".join(gained), "; ".join(lost)], [after.identifiers[n] for n in names]
        figures = (
            x and round(x, 5) for x in (before.risk, after.risk, before.benefit, after.benefit)
        )
        lines += [[after.row.number, *keys, *figures, *steps, before.error, after.error]] * bool(
            out
        )
        order = is_other_kind or has_other_plan, abs(shift), -after.row.number
        largest = heapq.nlargest(
            _MOST_SHOWN,
            [*largest, (order, [str(after.row.number), before.figure, after.figure, *steps])],
        )
    if counts["errors"] == counts["people"]:
        raise TableError(f"no row of {cohort.path} got a plan. {first_error}")

    tables = {"Summary": _summary(old, new, counts, np.reshape(risks, (-1, 2)))}
    if added or dropped:
        rows = [[s, f"{added[s]:,}", f"{dropped[s]:,}"] for s, _ in (added + dropped).most_common()]
        tables["Steps that change"] = Table(["Step", "Added for", "Dropped for"], rows)
    if largest:
        header = ["Row", "Old risk", "New risk", "Steps added", "Steps dropped"]
        tables["The largest changes"] = Table(header, [row for _, row in largest], is_words=True)
    if out:
        header = ["row", *clear_of(["row", *_COLUMNS], names), *_COLUMNS]
        sections = [Section(heading, "", table) for heading, table in tables.items()]
        texts = (
            "\ufeff" + as_text([header, *lines], ".csv"),
            page(f"Two versions: {new.manifest.spec.heading}", sections),
        )
        try:
            write_output(dict(zip(paths, texts, strict=True)))
        except OSError as error:
            raise NextbestError(f"cannot write {out}: {error.strerror}") from None
    return list(tables.values())


def _answers(model: Model, cohort: Cohort, fields: Mapping[str, Any]) -> Iterator[_Answer]:
    settings, table = model.plan_settings(fields), cohort.open(model)
    people, schema = People.survey(table, model.schema, settings.impute), model.schema

    def values_of(row: Row, faults: Faults) -> dict[str, Value]:
        return people.instance(row, schema, settings.impute, faults)

    plans = Planners(model.fitted, settings).plans(table.rows(), values_of)
    for row, (plan, errors) in zip(table.rows(), plans, strict=True):
        answer = partial(_Answer, row, people.identifiers(row))
        if plan is None:
            yield answer(error=in_words(errors))
        else:
            steps = {
                step: step.partition(": aim for")[0] for step, _ in wording.steps(plan, schema)
            }
            yield answer(plan.risk_before, plan.benefit.estimate if plan.benefit else None, steps)


def _summary(old: Model, new: Model, counts: Counter[str], risks: Floats) -> Table:
    facts = {
        "Versions": f"{old.version}, and then {new.version}",
        "People": f"{counts['people']:,}",
    }
    if len(risks):
        facts["Mean risk"] = "{:.1%}, and then {:.1%}".format(*risks.mean(axis=0))
        facts["Largest change"] = f"{100 * max(np.diff(risks).ravel(), key=abs):+z.1f} points"
    names = {
        "up": "Risk rises by 0.1 points or more",
        "down": "Risk falls by as much",
        "plan": "Plan changes",
        "kind": "Gains or loses a figure",
        "errors": "Gets an error from both",
    }
    facts |= {
        words: f"{counts[key]:,} ({counts[key] / counts['people']:.0%})"
        for key, words in names.items()
    }
    is_alike = old.fitted.heading["outcome"] == new.fitted.heading["outcome"]
    notes = [] if is_alike else ["The two name different outcomes, so their risks may not compare."]
    return Table(["Model", new.name], list(map(list, facts.items())), notes, is_words=True)
