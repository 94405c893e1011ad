"""Advising the rows of a table, with each person's result as one line of another."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from nextbest.api import Notice, Value
from nextbest.errors import Fault, RequestError
from nextbest.fitted.parts import Fitted
from nextbest.plan.many import Planners, Result, in_words
from nextbest.plan.replies import Plan
from nextbest.plan.request import BudgetedSettings
from nextbest.spec.model_toml import TableSpec
from nextbest.tables.people import People
from nextbest.tables.table import Row, Table

_LEADING = (
    *("error", "applies", "risk_before", "risk_after"),
    *("benefit", "benefit_low", "benefit_high"),
    *("cost", "optimal", "target_reached", "changes", "warnings", "imputed", "model_version"),
)
_ENDS = ("before", "after")


def result_columns(fitted: Fitted, settings: BudgetedSettings) -> list[str]:
    names = list(_LEADING)
    if _has_treatments(fitted):
        names += ["actions", "hazard_ratio", "not_taken", "number_needed_to_treat"]
    if fitted.lifetime:
        names += ["years_gained", "years_gained_low", "years_gained_high"]
        names += [f"outcome.{name}.{end}" for name in fitted.lifetime.labels for end in _ENDS]
    if settings.impute:
        names += ["risk_low", "risk_high"]
    if settings.impute or fitted.schema.asked:
        names.append("ask_next")
    return names + [f"after.{name}" for name in _movable(fitted)]


def _has_treatments(fitted: Fitted) -> bool:
    return bool(fitted.actions or fitted.ratios.exist)


def _movable(fitted: Fitted) -> list[str]:
    schema = fitted.schema
    return [schema[c].name for c in sorted({*schema.with_role("direct"), *fitted.actions.moved})]


def clear_of(taken: Iterable[str], names: Iterable[str]) -> list[str]:
    """The input's column names, with a prefix wherever the results use the same."""
    used, result = set(taken), []
    for name in names:
        while name in used:
            name = f"input.{name}"
        used.add(name)
        result.append(name)
    return result


def result_cells(
    plan: Plan | None, errors: Sequence[Fault], columns: list[str]
) -> list[Value | None]:
    cells = _cells(plan) if plan else {"error": in_words(errors)}
    return list(map(cells.get, columns))


def _cells(plan: Plan) -> dict[str, Any]:
    """By column, though a table has only the columns that its model can fill."""
    cells = vars(plan) | {
        "changes": "; ".join(f"{c.feature}: {c.before} to {c.after}" for c in plan.changes),
        "actions": "; ".join(action.label for action in plan.actions),
        "not_taken": "; ".join(f"{each.action}: {each.reason}" for each in plan.not_taken),
        "warnings": "; ".join(map(_in_short, plan.warnings)),
        "imputed": "; ".join(f"{name}: {value}" for name, value in plan.imputed.items()),
        "ask_next": "; ".join(value.feature for value in plan.ask_next or ()),
    }
    for name, figure in (("benefit", plan.benefit), ("years_gained", plan.years_gained)):
        if figure:
            cells |= {name: figure.estimate, f"{name}_low": figure.low, f"{name}_high": figure.high}
    if plan.risk_range:
        cells |= {"risk_low": plan.risk_range.low, "risk_high": plan.risk_range.high}
    for each in plan.outcomes or ():
        name = f"outcome.{each.outcome}"
        cells[f"{name}.before"], cells[f"{name}.after"] = each.before, each.after
    # An imputed value is no advice, and must not read as if it were.
    moved = {effect.feature for effect in plan.effects}
    guessed = plan.imputed.keys() - moved
    return cells | {f"after.{k}": v for k, v in plan.instance_after.items() if k not in guessed}


def _in_short(warning: Notice) -> str:
    """A rule keeps its message, since no list of codes explains it to the reader."""
    if warning.rule is not None:
        return f"rule ({warning.rule}, {warning.severity}): {warning.message}"
    about = warning.feature or warning.action or ", ".join(warning.features or [])
    return f"{warning.code} ({about})" if about else warning.code


def advise_rows(planners: Planners, people: People, rows: Iterable[Row]) -> Iterator[Result]:
    schema, impute = planners.fitted.schema, planners.settings.request.impute
    return planners.plans(rows, lambda row, faults: people.instance(row, schema, impute, faults))


def advise_frame(fitted: Fitted, settings: BudgetedSettings, frame: Any) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise RequestError([Fault("", f"people must be a DataFrame, not {type(frame).__name__}")])
    schema = fitted.schema
    table = Table(frame, list(schema.columns), TableSpec())
    people = People.survey(table, schema, settings.impute)
    advised = advise_rows(Planners(fitted, settings), people, table.rows())
    columns = result_columns(fitted, settings)
    results = pd.DataFrame([result_cells(*each, columns) for each in advised], frame.index, columns)
    kept = frame.iloc[:, list(people.others.values())]
    has_plain_names = frame.columns.nlevels == 1 and frame.columns.is_unique
    names = kept.columns if has_plain_names else people.others
    kept = kept.set_axis(clear_of(results.columns, names), axis=1)
    return pd.concat([kept, results], axis=1)
