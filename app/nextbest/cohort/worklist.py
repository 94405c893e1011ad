"""From a file of people to a worklist for a spreadsheet, and a report of what it achieves."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from nextbest.api import Faults, Value
from nextbest.cohort.run import Cohort
from nextbest.cohort.workers import as_text
from nextbest.errors import NextbestError, TableError
from nextbest.fhir import wording
from nextbest.model import Model
from nextbest.plan.replies import Listed, Worklist
from nextbest.plan.request import WorklistSettings
from nextbest.plan.tabular import clear_of
from nextbest.plan.worklist import Panel, check_limits
from nextbest.report import Chart, Section, Series, Table, figure, page
from nextbest.spec.schema import Schema
from nextbest.system import write_output
from nextbest.tables.people import People
from nextbest.tables.table import Row

_COLUMNS = ["reason", "actions", "risk_before", "benefit", "number_needed_to_treat", "cost"]
_COLUMNS += ["limited_by", "warnings", "ask_next", "model_version"]
_SHARES_OF_CAPACITY = (0.1, 0.25, 0.5, 0.75, 1.5, 2)
_DECIMALS = 5


def write_worklist(
    model: Model, fields: Mapping[str, Any], cohort: Cohort, out: Path, say: Callable[[str], None]
) -> Worklist:
    """It writes `out`, and the report beside it."""
    if (suffix := out.suffix.lower()) not in (".csv", ".tsv", ".json"):
        raise NextbestError(f"the name {out} must end in .csv, .tsv or .json")
    if out.exists() and cohort.path.exists() and out.samefile(cohort.path):
        raise NextbestError(f"{out} is the table of people itself; name another")
    request, faults = model.parse(WorklistSettings, fields)
    check_limits(model.fitted, request, faults)
    people = People.survey(table := cohort.open(model), model.schema, request.impute)
    rows = list(table.rows())

    def values_of(row: Row, faults: Faults) -> dict[str, Value]:
        return people.instance(row, model.schema, request.impute, faults)

    say(f"Planning for {len(rows):,} people")
    panel = Panel(model.fitted, request, rows, values_of)
    found = panel.worklist(lambda row: dict(people.identifiers(row)))
    if sum(bool(each.errors) for each in found.left_out) == len(rows):
        first = found.left_out[0]
        raise TableError(
            f"no row of {cohort.path} got a plan. Row {rows[first.index].number}: {first.reason}"
        )
    if suffix == ".json":
        text = found.model_dump_json(indent=1)
    else:
        kept = clear_of(["position", "status", "urgent", "row", *_COLUMNS], people.others)
        header = ["position", "status", "urgent", "row", *kept, *_COLUMNS]
        # Without this mark, Excel takes the file for a Western code page.
        text = "\ufeff" + as_text([header, *_lines(found, rows, model.schema)], suffix)
    known = [{} if row.fault else values_of(row, Faults()) for row in rows]
    sections = [_summary(found, request, cohort), _by_capacity(found, panel, request.capacity)]
    report = page(
        f"Worklist: {model.manifest.spec.heading}", sections + _who(found, known, model.schema)
    )
    try:
        write_output({out: text, out.with_suffix(".html"): report})
    except OSError as error:
        raise NextbestError(f"cannot write {out}: {error.strerror}") from None
    return found


def _lines(found: Worklist, rows: list[Row], schema: Schema) -> Iterator[list[Value | None]]:
    def cells(each: Listed) -> list[Value | None]:
        first = [each.urgent, rows[each.index].number, *each.identifiers.values(), each.reason]
        if (plan := each.plan) is None:
            return first + [None] * (len(_COLUMNS) - 1)
        figures = plan.risk_before, plan.benefit.estimate if plan.benefit else None
        notes = (w.message for w in plan.warnings if w.severity == "warning" or w.code == "notice")
        return [
            *first,
            "; ".join(step for step, _ in wording.steps(plan, schema)),
            *(figure and round(figure, _DECIMALS) for figure in figures),
            *(plan.number_needed_to_treat, round(plan.cost, _DECIMALS), "; ".join(each.limited_by)),
            " ".join(note for note in notes if note not in (each.reason or "")),
            *("; ".join(value.label for value in plan.ask_next or ()), plan.model_version),
        ]

    for position, each in enumerate(found.chosen, 1):
        yield [position, "urgent" if each.urgent else "chosen", *cells(each)]
    yield from ([None, "unranked", *cells(each)] for each in found.unranked)
    for left in found.left_out:
        first = [None, "error" if left.errors else "no plan", False, rows[left.index].number]
        yield [*first, *left.identifiers.values(), left.reason, *[None] * (len(_COLUMNS) - 1)]


def _summary(found: Worklist, request: WorklistSettings, cohort: Cohort) -> Section:
    plans, bad = (
        [each.plan for each in found.chosen if each.plan],
        sum(bool(e.errors) for e in found.left_out),
    )
    capacity, cost = (
        "" if x is None else f" of {x:,.10g}" for x in (request.capacity, request.total_cost)
    )
    urgent = sum(each.urgent for each in found.chosen)
    facts = {
        "Version and date": f"{found.model_version}, {date.today()}",
        "People": f"{found.people:,}, from {cohort.path.name}",
        "Chosen": f"{len(found.chosen):,}{capacity}, of whom {urgent:,} are urgent",
        "Events prevented": f"{found.total:,.1f}; no choice prevents over {found.upper_bound:,.1f}",
        "By calling the highest risks": f"{found.total_by_risk:,.1f}",
        "Cost": f"{sum(plan.cost for plan in plans):,.1f}{cost}",
        "With a step, but no risk to rank by": f"{len(found.unranked):,}, outside all the limits",
        "With no step, and no risk or too few values": f"{len(found.left_out) - bad:,}",
        "Rows that could not be used": f"{bad:,}",
    }
    facts |= {f"Limit on {name}": f"{most:,}" for name, most in request.limits.items()}
    notes = [warning.message for warning in found.warnings]
    text = (
        "The figures take it that everyone follows their plan. The unranked may well need care as "
        "much as anyone, so review them too."
    )
    return Section("Summary", text, Table.of_facts(found.model, facts, notes))


def _by_capacity(found: Worklist, panel: Panel, capacity: int | None) -> Section:
    middle = len(found.chosen) if capacity is None else capacity
    sizes = {min(round(share * middle), found.people) for share in _SHARES_OF_CAPACITY} - {middle}
    totals = {size: (panel.bound(size), panel.by_risk(size)) for size in sizes}
    totals[middle] = found.total, found.total_by_risk
    x = sorted(totals)
    series = [
        Series(name, x, [totals[size][k] for size in x])
        for k, name in enumerate(("by gain", "by risk"))
    ]
    chart = Chart("Gain against capacity", "People seen", "Events prevented", series, percent=False)
    text = "The other limits stay. At other capacities, the line by gain is the upper bound."
    return Section("Gain against capacity", text, svg=figure([chart]))


def _who(found: Worklist, people: Sequence[Mapping[str, Any]], schema: Schema) -> list[Section]:
    sections = []
    for feature in (schema[column] for column in schema.subgroup_columns):
        groups = [
            (math.inf, "not known") if value is None else feature.subgroup(feature.encode(value))
            for value in (person.get(feature.name) for person in people)
        ]
        everyone, chosen = Counter(groups), Counter(groups[each.index] for each in found.chosen)
        rows = [
            [
                group[1],
                *(f"{c[group]:,} ({c[group] / max(c.total(), 1):.0%})" for c in (everyone, chosen)),
                f"{chosen[group] / everyone[group]:.1%}",
            ]
            for group in sorted(everyone)
        ]
        header = [feature.label, "In the panel", "Chosen", "Share of the group chosen"]
        sections.append(Section(f"Who is chosen, by {feature.label}", "", Table(header, rows)))
    return sections
