"""Fitting a model's risks to local outcomes, by a straight line in log odds.

The intercept alone moves, unless the outcomes clearly call for a slope too. A slope that is fitted
to few events would add more error than it removes.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from nextbest.errors import TableError
from nextbest.fitted.recalibration import Recalibration
from nextbest.model import Model
from nextbest.oversight.outcomes import Outcomes
from nextbest.report import Table
from nextbest.training.data.dataset import Dataset
from nextbest.training.data.reading import read_more_rows
from nextbest.training.data.target import avoided_class
from nextbest.training.evaluate.advice import served
from nextbest.training.evaluate.intervals import mean, shown
from nextbest.training.evaluate.validation import Scored, calibration_line

_FEWEST_EVENTS, _FEWEST_FOR_A_SLOPE = 50, 100
_UNLIKELY_FACTOR = 4
_SURER = 2.58 / 1.96  # It makes a 95% interval one of 99%.


def recalibrate(
    model: Model, outcomes: Outcomes, progress: Callable[[str], None]
) -> tuple[Model, Table]:
    """The new version, and a table of what changed."""
    fitted, spec = model.fitted, outcomes.spec_for(model)
    like = Dataset.without_rows(model.schema, model.manifest.classes)
    table = read_more_rows(spec, outcomes.path, like).untreated()
    progress(f"Predicting for {len(table.rows):,} rows")
    data, risks = served(fitted, table)
    happened = data.labels == avoided_class(spec.target, data.classes)
    scored = Scored(happened, risks, data.row_weights * data.shares, data.persons)
    events, others = (len(np.unique(data.persons[side])) for side in (happened, ~happened))
    if min(events, others) < _FEWEST_EVENTS:
        raise TableError(
            f"{outcomes.path}: too few events. Of those who get a risk, {events:,} had the outcome "
            f"and {others:,} did not, and recalibrating needs {_FEWEST_EVENTS} of each"
        )
    intercept, slope = _line(scored, min(events, others))
    after = expit(intercept + slope * logit(risks))
    rows = {
        "People": f"{len(np.unique(data.persons)):,}, of whom {events:,} had the outcome",
        "Observed, with a 95% interval": shown(mean(happened, scored.weights, data.persons)),
        "Mean risk before": f"{np.average(risks, weights=scored.weights):.1%}",
        "Mean risk after": f"{np.average(after, weights=scored.weights):.1%}",
        "New log odds": f"{intercept:z.2f} + {slope:.2f} times the old",
    }
    if time := spec.target.time:
        rows["Follow-up"] = f"{time}, to {spec.target.horizon:g}; {table.censored:,} are censored"
    notes = list(filter(None, [outcomes.assumption(model, spec.target)]))
    if notes and time and abs(np.log(after.mean() / risks.mean())) > np.log(_UNLIKELY_FACTOR):
        raise TableError(f"{outcomes.path}: the risks would change over fourfold. {notes[0]}")
    if left_out := len(table.rows) - len(data.rows):
        notes.append(f"{left_out:,} rows get no risk from the model, and were left out.")
    if spec.diagnose:
        notes.append("/diagnose keeps its own chances. Send it the local prevalence, as `prior`.")
    if earlier := model.manifest.recalibration:
        intercept, slope = intercept + slope * earlier.intercept, slope * earlier.slope
    line = Recalibration(
        intercept=intercept, slope=slope, rows=len(risks), events=events, from_version=model.version
    )
    return model.recalibrated(line), Table.of_facts(model.name, rows, notes)


def _line(scored: Scored, fewest: int) -> tuple[float, float]:
    if np.ptp(scored.risks):
        intercept, slope = calibration_line(scored, has_slope=True)
        is_off = abs(slope.estimate - 1) > _SURER * (slope.high - slope.estimate)
        if is_off and slope.low <= 0:
            raise TableError(
                "the model's risks do not tell these people apart: the calibration slope is "
                f"{shown(slope, 'z.2f')}. Check the outcome's coding, or train a new model"
            )
        if is_off and fewest >= _FEWEST_FOR_A_SLOPE:
            return intercept.estimate, slope.estimate
    return calibration_line(scored, has_slope=False)[0].estimate, 1.0
