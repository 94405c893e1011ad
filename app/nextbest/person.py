"""One person as a model sees them: their values, what was drawn for the gaps, and their scope."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nextbest.api import Faults, Notice
from nextbest.arrays import Floats
from nextbest.errors import listed
from nextbest.fitted.parts import Fitted
from nextbest.spec.derived import Derivation
from nextbest.spec.rules import Verdict
from nextbest.spec.schema import Instance
from nextbest.spec.today import Today

_UNUSUAL_PERSON = Notice(
    code="unusual_person",
    message="Taken together, these values lie far outside the training data. Check them; if they "
    "are right, the model has little evidence about this person.",
)
_SATURATED = Notice(
    code="estimator_saturated",
    message="In training, this model's estimator gave nearly everyone the same or an extreme risk. "
    "It may lack a step that it was fitted with, such as a scaler, so no risk is given.",
)
_SURELY_IN_SCOPE = 0.95


@dataclass(frozen=True)
class Person:
    instance: Instance
    verdict: Verdict
    warnings: list[Notice]
    probabilities: list[float] | None
    """Of each class. It and `risk` are None if the model has no figure for this person."""
    risk: float | None
    needed: list[int]
    """The imputed columns for want of which it has none."""
    decide_scope: list[int]
    """The imputed columns that may well show that it should have none."""
    today: Today


def read_person(
    fitted: Fitted, values: Mapping[str, object], impute: bool, faults: Faults
) -> Person | None:
    """It is None if the values have faults, which are added to `faults`."""
    earlier_faults = len(faults)
    draw = partial(_draw, fitted, faults) if impute else None
    instance = fitted.schema.instance(values, faults, draw)
    return judged(fitted, Today(instance), faults) if len(faults) == earlier_faults else None


def whole_person(fitted: Fitted, row: Floats) -> Person | None:
    """Someone of whom all is known, such as a draw. It is None if the row has faults."""
    return judged(fitted, Today(Instance(row, {}, {}, [], fitted.schema.derivation)), Faults())


def risk_range(fitted: Fitted, person: Person, risk: float) -> tuple[float, float] | None:
    """An 80% range over the draws. It always holds `risk`, which is the likeliest person's."""
    if not fitted.imputer.has_spread:
        return None
    draws = person.instance.draws
    if draws is None or fitted.risk_reads.isdisjoint(person.instance.imputed):
        return risk, risk
    low, high = np.quantile(fitted.risk_model.risk(draws), [0.1, 0.9]).tolist()
    return min(low, risk), max(high, risk)


def judged(fitted: Fitted, today: Today, faults: Faults) -> Person | None:
    """The rules decide whether there is a risk, so those that read it need a second round."""
    schema, model, instance = fitted.schema, fitted.risk_model, today.person
    earlier_faults = len(faults)
    verdict = fitted.rules.verdict(today, faults)
    if len(faults) > earlier_faults:
        return None
    warnings = verdict.warnings + instance.warnings
    if needed := list(dict.fromkeys(verdict.needed + _cannot_be_guessed(fitted, instance))):
        labels = "; ".join(schema[column].label for column in needed)
        message = f"Too little is known to give a risk. Missing: {labels}."
        names = [schema[column].name for column in needed]
        warnings.append(Notice(code="too_little_known", features=names, message=message))
    if model.caveats.is_saturated:
        warnings.append(_SATURATED)
    if needed or model.caveats.is_saturated or not verdict.is_in_scope:
        return Person(instance, verdict, warnings, None, None, needed, [], Today(instance))

    if (causes := model.undefined_by(instance.row)) is not None:
        named = listed(schema[column].name for column in causes)
        faults.add("instance", detail=f"gets no risk from 0 to 1 by the formula; check {named}")
        return None
    chances = model.probabilities(instance.row[None])[0].tolist()
    has_met_rules = today.risk is not None or not fitted.rules.read_the_risk
    gaps = [column for column in instance.imputed if column in fitted.risk_reads]
    today = Today(instance, chances[model.avoid], gaps)
    if not has_met_rules:
        return judged(fitted, today, faults)
    if fitted.is_unusual(instance.row):
        warnings.append(_UNUSUAL_PERSON)
    instance, decide_scope = _within_scope(fitted, instance)
    return Person(instance, verdict, warnings, chances, today.risk, [], decide_scope, today)


def _draw(
    fitted: Fitted,
    faults: Faults,
    known: Mapping[int, float],
    assumed: Mapping[int, float],
    derivation: Derivation,
) -> Floats:
    schema = fitted.schema
    undrawn = {
        column: feature.encode(feature.example)
        for column, feature in enumerate(schema)
        if column not in known and not feature.is_optional and not fitted.imputer.can_draw(column)
    }
    # With nothing known, the reply has no figure, and only says what to obtain.
    for column in undrawn if known else ():
        detail = "is missing, and this model's spec states no `usual` values to draw it from"
        faults.add("instance", schema[column].name, detail=detail)
    rows = fitted.imputer.draw({**known, **assumed, **undrawn}, derivation, schema, fitted.rules)
    is_defined = ~np.isnan(rows).any(axis=1)
    return rows[is_defined] if is_defined.any() else rows


def _cannot_be_guessed(fitted: Fitted, instance: Instance) -> list[int]:
    """The gaps that no figure may rest on: all if nothing is known, and those that tell a risk."""
    if not (gaps := [column for column in instance.imputed if column not in instance.assumed]):
        return []
    low, high = instance.known_range
    if all(low[c] < high[c] or c in instance.assumed for c in fitted.risk_reads):
        return [column for column in gaps if not fitted.imputer.can_draw(column)] or gaps
    return [c for c in gaps if fitted.schema[c].name in fitted.risk_model.caveats.informative_gaps]


def _within_scope(fitted: Fitted, instance: Instance) -> tuple[Instance, list[int]]:
    """The instance without its draws that are out of scope, and the gaps that put many there."""
    if instance.draws is None:
        return instance, []
    is_in_scope, deciding = np.ones(len(instance.draws), np.bool_), []
    for columns, keeps in fitted.rules.scopes():
        is_in_scope &= (is_kept := keeps(instance.draws))
        # A rare condition is worth a yes or a no, though a rare measurement is not worth a test.
        gaps = instance.imputed_sources(columns)
        is_a_question = not is_kept.all() and all(fitted.schema[c].levels for c in gaps)
        if is_a_question or is_kept.mean() < _SURELY_IN_SCOPE:
            deciding += [column for column in gaps if column not in instance.assumed]
    draws = instance.draws[is_in_scope] if is_in_scope.any() else instance.row[None]
    return replace(instance, draws=draws), deciding
