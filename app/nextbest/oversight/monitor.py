"""What an audit trail says of a model in use, and whether anything needs action."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from nextbest.arrays import Floats
from nextbest.errors import FollowUpError
from nextbest.fhir.wording import amount, percent
from nextbest.model import Model
from nextbest.oversight import drift
from nextbest.oversight.outcomes import Joined, Outcomes
from nextbest.oversight.trail import Sample, Trail, sought_class
from nextbest.training.evaluate.risk_sections import verdict
from nextbest.training.evaluate.validation import (
    CalibrationBin,
    Performance,
    Validation,
    calibration_bins,
    performance,
    validate,
)

_MOST_PERIODS = 31
_PERIODS = {"h": "hour", "D": "day", "W": "week", "M": "month", "Y": "year"}
_MOST_FAILING = {"failed in the service": (500, 599, 0.05), "were bad requests": (400, 499, 0.25)}
_FEWEST_FAILING, _MOST_REFUSED = 10, 0.15
_SURER = 2.81 / 1.96  # An alarm needs an interval of 99.5%, since each report makes several tests.
EVERYONE = "Everyone"


class Period(BaseModel):
    start: str
    calls: int = 0
    errors: int = Field(0, description="Calls that failed, and people in a batch who got an error.")
    people: int = 0
    refusals: int = Field(0, description="People who got no figure.")
    gaps: int = Field(0, description="People with a missing value.")
    mean_risk: float | None = None


class Input(BaseModel):
    """`earlier` and `later` are the two halves of the trail: a median, or the commonest value."""

    feature: str
    label: str
    in_the_model: str
    earlier: str
    later: str
    missing: float
    has_drifted: bool


class AdvisedSteps(BaseModel):
    people: int
    steps: dict[str, int]


class ObservedOutcomes(BaseModel):
    validation: Validation
    calibration: list[CalibrationBin]
    subgroups: dict[str, Performance]
    mean_risk_with_plans: float
    censored: int
    unmatched: int
    time: str | None
    horizon: float | None


class Monitoring(BaseModel):
    model: str
    model_version: str
    needs_action: bool
    findings: list[str] = Field(description="What needs action, in words.")
    remarks: list[str]
    files: list[Path]
    damaged_lines: int
    first_call: datetime
    last_call: datetime
    calls: int
    routes: dict[str, int]
    versions: dict[str, int]
    statuses: dict[int, int]
    feedback: dict[str, int]
    period: str
    periods: list[Period]
    inputs: list[Input]
    advice: dict[str, AdvisedSteps] = Field(description="By subgroup.")
    outcomes: ObservedOutcomes | None


def monitor(model: Model, trail: Trail, outcomes: Outcomes | None) -> Monitoring:
    def counted(column: str) -> dict[str, int]:
        return dict(
            trail.db.execute(f"SELECT {column}, count(*) FROM calls GROUP BY 1 ORDER BY min(time)")
        )

    sample, statuses = trail.sample(), {int(k): count for k, count in counted("status").items()}
    changes = drift.changes(sample, model)
    drifted = {change.topic for change in changes}
    changes += [c for c in drift.far_from_the_model(sample, model) if c.topic not in drifted]
    findings = [*_failures(trail, sample), *(change.sentence for change in changes)]
    remarks, observed = list(_remarks(trail, sample)), None
    try:
        if outcomes:
            observed = _observed(joined := outcomes.joined(trail), model)
            remarks += joined.remarks
    except FollowUpError as error:
        remarks.append(f"The outcomes cannot be judged yet. {error}.")
    if observed:
        findings[:0] = _about_the_outcomes(observed, model)
    first, last = trail.db.execute("SELECT min(time), max(time) FROM calls").fetchone()
    period, periods = _periods(trail, first, last)
    return Monitoring(
        model=model.name,
        model_version=model.version,
        needs_action=bool(findings),
        findings=findings,
        remarks=remarks,
        files=trail.files,
        damaged_lines=trail.damaged_lines,
        first_call=datetime.fromtimestamp(first, UTC),
        last_call=datetime.fromtimestamp(last, UTC),
        calls=sum(statuses.values()),
        routes=counted("route"),
        versions={version: count for version, count in counted("version").items() if version},
        statuses=statuses,
        feedback=trail.feedback,
        period=period,
        periods=periods,
        inputs=list(_inputs(sample, model, {change.topic for change in changes})),
        advice=_advice(trail),
        outcomes=observed,
    )


def _failures(trail: Trail, sample: Sample) -> Iterator[str]:
    """The latest calls are judged apart too, since a long trail would dilute an outage."""
    query = """SELECT count(*), total(status BETWEEN ? AND ?)
        FROM (SELECT status FROM calls ORDER BY time DESC LIMIT ?)"""
    for words, (low, high, most) in _MOST_FAILING.items():
        for latest, share in ((-1, most), (1000, 2 * most), (100, 2 * most), (20, 0.5 + most)):
            calls, count = trail.db.execute(query, (low, high, latest)).fetchone()
            if count >= max(_FEWEST_FAILING, share * calls):
                which = f"the last {calls:,}" if latest > 0 else f"{calls:,}"
                yield f"Errors: {count:,.0f} of {which} calls {words}."
                break
    people, refused = len(sample.times), sample.faulty.sum(axis=0)
    is_often = refused >= max(2 * _FEWEST_FAILING, _MOST_REFUSED * people)
    count, visits = trail.db.execute(
        "SELECT total(state = 'error'), count(*) FROM visits"
    ).fetchone()
    if labels := "; ".join(
        trail.model.schema[at].label for at in np.flatnonzero(is_often).tolist()
    ):
        share = sample.faulty[:, is_often].any(axis=1).mean()
        yield f"Errors: {share:.0%} of people get one for {labels}. Check the units and codes."
    elif count >= max(_FEWEST_FAILING, 2 * _MOST_REFUSED * visits):
        yield f"Errors: {count:,.0f} people in batches got one in place of a plan."


def _remarks(trail: Trail, sample: Sample) -> Iterator[str]:
    if not (spec := trail.model.manifest.spec).recommend:
        sought = spec.target.label(sought_class(trail.model))
        yield f'The risk here is the chance of "{sought}" at the end of an interview.'
    if trail.damaged_lines:
        yield f"Damaged lines, which were skipped: {trail.damaged_lines:,}."
    if len(sample.times) < drift.FEWEST_VISITS:
        yield f"Drift is not judged on fewer than {drift.FEWEST_VISITS} people."
    if trail.judged_versions != trail.model.version:
        yield "This version gave no risk in the trail, so any risks here are other versions'."
    elif trail.one("SELECT count(DISTINCT version) FROM visits") > 1:
        yield "Only this version's risks are judged. To judge another's, name it with --model."


def _periods(trail: Trail, first: float, last: float) -> tuple[str, list[Period]]:
    """A period without calls is listed too, since that may be an outage."""
    ends = pd.to_datetime([first, last], unit="s")
    unit = next((u for u in _PERIODS if np.ptp(ends.to_period(u).asi8) < _MOST_PERIODS), "Y")
    spans = pd.period_range(*ends, freq=unit)
    form = {"h": "%Y-%m-%d %H:%M", "M": "%Y-%m", "Y": "%Y"}.get(unit, "%Y-%m-%d")
    starts = np.array([span.start_time.timestamp() for span in spans])
    totals = np.zeros((len(spans), 7))
    queries = (
        "count(*), sum(status != 200), 0, 0, 0, 0, 0 FROM calls",
        """0, sum(state = 'error'), sum(state IN ('answered', 'refused')), sum(state = 'refused'),
            total(has_gaps), total(risk), count(risk) FROM visits""",
    )
    for query in queries:
        for hour, *counts in trail.db.execute(
            f"SELECT CAST(time / 3600 AS INT), {query} GROUP BY 1"
        ):
            totals[max(starts.searchsorted(3600 * hour, "right") - 1, 0)] += counts
    names = ("calls", "errors", "people", "refusals", "gaps")
    return _PERIODS[unit], [
        Period(
            start=span.start_time.strftime(form),
            **dict(zip(names, map(int, counts), strict=True)),
            mean_risk=risk / risks if risks else None,
        )
        for span, (*counts, risk, risks) in zip(spans, totals, strict=True)
    ]


def _inputs(sample: Sample, model: Model, drifted: set[str]) -> Iterator[Input]:
    is_read = sample.is_read
    for at, feature in enumerate(model.schema if is_read.any() else ()):
        values = sample.rows[is_read, at]
        if np.isnan(values).all() and feature.is_optional and feature.name not in drifted:
            continue
        halves = []
        for half in (each[~np.isnan(each)] for each in np.array_split(values, 2)):
            if not len(half):
                halves.append("")
            elif feature.type == "boolean":
                halves.append(f"yes, {half.mean():.0%}")
            elif feature.is_coded:
                ((level, count),) = Counter(half.tolist()).most_common(1)
                halves.append(f"{feature.decode(level)}, {count / len(half):.0%}")
            else:
                halves.append(amount(feature, float(np.median(half))))
        middle = drift.known_range(model, at)[1] if feature.is_numeric else np.nan
        yield Input(
            feature=feature.name,
            label=feature.label,
            in_the_model="" if np.isnan(middle) else amount(feature, middle),
            earlier=halves[0],
            later=halves[1],
            missing=np.isnan(values).mean(),
            has_drifted=feature.name in drifted,
        )


def _groups(model: Model, row: Floats) -> list[tuple[int, float, str]]:
    """A person's subgroups by sex and age, each with what it sorts by."""
    found = [(-1, 0.0, EVERYONE)]
    for at in model.schema.subgroup_columns:
        if not np.isnan(row[at]):
            first, name = model.schema[at].subgroup(row[at])
            found.append((at, first, f"{model.schema[at].label}: {name}"))
    return found


def _advice(trail: Trail) -> dict[str, AdvisedSteps]:
    people, advised = Counter[tuple[int, float, str]](), defaultdict[object, Counter[str]](Counter)
    for row, steps in trail.db.execute("SELECT row, steps FROM visits WHERE steps IS NOT NULL"):
        people.update(groups := _groups(trail.model, np.frombuffer(row)))
        for group in groups:
            advised[group].update(json.loads(steps))
    return {
        group[2]: AdvisedSteps(people=people[group], steps=dict(advised[group].most_common()))
        for group in sorted(people)
    }


def _observed(joined: Joined, model: Model) -> ObservedOutcomes:
    scored, members = joined.scored, defaultdict[tuple[int, float, str], list[int]](list)
    for at, row in enumerate(joined.rows):
        for group in _groups(model, row)[1:]:
            members[group].append(at)
    parts = {group[2]: scored.only(np.array(members[group])) for group in sorted(members)}
    return ObservedOutcomes(
        validation=validate(scored),
        calibration=calibration_bins(scored),
        subgroups={
            name: performance(part._replace(persons=np.arange(len(part.risks))))
            for name, part in parts.items()
        },
        mean_risk_with_plans=np.average(scored.risks - joined.benefits, weights=scored.weights),
        censored=joined.censored,
        unmatched=joined.unmatched,
        time=joined.target.time,
        horizon=joined.target.horizon,
    )


def _about_the_outcomes(observed: ObservedOutcomes, model: Model) -> Sequence[str]:
    found, rows, events = (
        observed.validation.model,
        observed.validation.rows,
        observed.validation.events,
    )
    expected = rows * found.mean_risk
    if found.observed_over_expected is None and abs(events - expected) > 3 * _FEWEST_FAILING / 2:
        said = (
            f"{events:,} of {rows:,} people had the outcome, where {expected:,.0f} were expected."
        )
        return [f"{said} Check that the table has everyone, with and without it."]
    remedy = "`nextbest recalibrate` can fit the risks to these people."
    if not model.manifest.spec.recommend:
        remedy = "Sending the local prevalence, as `prior`, may mend that."
    return miscalibration(found, observed.mean_risk_with_plans, remedy)


def miscalibration(found: Performance, with_plans: float, remedy: str = "") -> Sequence[str]:
    # That few events show no discrimination is no alarm. If there is none, the slope will say so.
    if not (faults := verdict(found.model_copy(update={"auc": None}), _SURER)):
        return []
    seen = found.observed
    if seen and max(seen.high, with_plans) < found.mean_risk and with_plans <= seen.high:
        remedy = (
            "But advice that was taken could explain that: with every plan followed, the mean risk "
            f"would be {percent(with_plans)}, and {percent(seen.estimate)} had the outcome."
        )
    return [" ".join([*faults, remedy])]
