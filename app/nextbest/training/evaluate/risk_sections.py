"""The part of a report that says whether the risk is right, in the order of TRIPOD+AI."""

from collections.abc import Sequence

from nextbest.report import Chart, Section, Series, Table, figure
from nextbest.training.evaluate.advice_results import AdviceEvaluation, RiskCurve
from nextbest.training.evaluate.intervals import Rate, shown
from nextbest.training.evaluate.sections import subgroup_sections
from nextbest.training.evaluate.validation import CalibrationBin, Performance, Threshold, Validation

_MOST_CURVES_DRAWN = 24
_TOLERABLE = 0.1


def risk_sections(evaluation: AdviceEvaluation) -> list[Section]:
    found = evaluation.validation
    notes = []
    if found.logistic:
        how = "was fitted on the training rows"
        if evaluation.baseline_is_cross_validated:
            how = "is cross-validated on these rows alone, which handicaps it if they are few"
        notes.append(f"Logistic regression {how}.")
    if evaluation.learned:
        notes.append("The risk is that without the learned treatments, so only such rows count.")
    if count := evaluation.rows_without_a_risk:
        notes.append(f"{count:,} more rows get no risk from the model, and are in no figure.")
    sections = validation_sections(found, evaluation.calibration, notes)
    sections += subgroup_sections(evaluation.subgroups)
    if curves := evaluation.risk_curves[:_MOST_CURVES_DRAWN]:
        text = (
            "The mean risk if each person had that value, with the steepest first. A curve that "
            "goes against what is known calls for a `direction` in the spec."
        )
        sections.append(Section("Risk by feature", text, svg=figure(list(map(_curve, curves)), 3)))
    return sections


def validation_sections(
    found: Validation, bins: Sequence[CalibrationBin], notes: Sequence[str] = ()
) -> list[Section]:
    thresholds = [_threshold_section(found.thresholds)] if found.thresholds else []
    return [_performance_section(found, bins, notes), *thresholds]


def verdict(model: Performance, widening: float = 1) -> list[str]:
    """What is wrong with the risks, where chance cannot explain it and it is large enough.

    `widening` stretches each interval, for a verdict that must be surer than 95%.
    """
    faults, ratio, slope = [], model.observed_over_expected, model.calibration_slope
    if model.auc and model.auc.low <= 0.5:
        faults.append("The risks are not shown to tell people apart any better than chance.")
    if ratio and _is_far_from_one(ratio, widening):
        faults.append(
            f"The risks are too {'low' if ratio.estimate > 1 else 'high'}: there were "
            f"{ratio.estimate:.2f} times as many events as predicted."
        )
    if slope and _is_far_from_one(slope, widening):
        how = "too close together" if slope.estimate > 1 else "too extreme"
        faults.append(f"The risks are {how}: the calibration slope is {slope.estimate:.2f}.")
    return faults


def _is_far_from_one(found: Rate, widening: float) -> bool:
    margin = found.high - found.estimate if found.estimate < 1 else found.estimate - found.low
    return abs(found.estimate - 1) > max(widening * margin, _TOLERABLE)


def _performance_section(
    found: Validation, bins: Sequence[CalibrationBin], notes: Sequence[str]
) -> Section:
    models = {"This model": found.model} | (
        {"Logistic regression": found.logistic} if found.logistic else {}
    )
    columns = [_figures(each) for each in models.values()]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    said = verdict(found.model) or [
        "The calibration is within a tenth of the ideal, or chance could explain the gap."
    ]
    if found.model.auc is None:
        said = ["There are too few of one outcome to judge the risk."]
    elif min(found.events, found.rows - found.events) < 100:
        said.append("With under 100 of one outcome, a fault could well be missed.")

    if found.auc_gain:
        said.append(f"The AUC less that of logistic regression is {shown(found.auc_gain, 'z.3f')}.")

    predicted = [each.predicted for each in bins]
    band = [each.low for each in bins], [each.high for each in bins]
    observed = Series("by tenth of predicted risk", predicted, [b.observed for b in bins], band)
    ideal = Series("perfect", [0, predicted[-1]], [0, predicted[-1]], dashed=True)
    axes = "Predicted risk", "Share with the outcome"
    charts = [Chart("Calibration", *axes, [observed, ideal], x_percent=True)]
    charts += [_decision_curve(found.thresholds)] if found.thresholds else []
    return Section(
        "Is the risk right?",
        f"{found.rows:,} rows with {found.events:,} events. Intervals are of 95%.",
        Table(["Measure", *models], rows, [" ".join(said), *notes]),
        figure(charts),
        is_printed=True,
    )


def _figures(found: Performance) -> dict[str, str]:
    return {
        "Mean risk": f"{found.mean_risk:.1%}",
        "Observed": shown(found.observed),
        "Observed over expected (ideally 1)": shown(found.observed_over_expected, ".2f"),
        "Calibration slope (ideally 1)": shown(found.calibration_slope, ".2f"),
        "Calibration intercept (ideally 0)": shown(found.calibration_intercept, "z.2f"),
        "AUC": shown(found.auc, ".3f"),
        "Brier score": f"{found.brier:.4f}",
    }


def _decision_curve(thresholds: list[Threshold]) -> Chart:
    x, floor = [t.threshold for t in thresholds], -max(t.net_benefit for t in thresholds) / 4
    series = [Series("this model", x, [t.net_benefit for t in thresholds])]
    if thresholds[0].net_benefit_of_logistic is not None:
        other = [t.net_benefit_of_logistic or 0 for t in thresholds]
        series.append(Series("logistic regression", x, other))
    # Acting on everyone falls far below zero, which would squash the other curves.
    everyone = [t.net_benefit_of_all for t in thresholds if t.net_benefit_of_all > min(floor, 0)]
    series.append(Series("act on everyone", x[: len(everyone)], everyone, dashed=True))
    series.append(Series("act on nobody", [0, x[-1]], [0, 0], dashed=True))
    return Chart("Decision curve", "Threshold", "Net benefit", series, x_percent=True)


def _threshold_section(thresholds: list[Threshold]) -> Section:
    header = ["Threshold", "Flagged", "Sensitivity", "Specificity", "PPV", "NPV", "Net benefit"]
    rows = []
    for t in thresholds:
        shares = [t.flagged, t.sensitivity, t.specificity, t.positive_predictive_value]
        shares += [t.negative_predictive_value, t.net_benefit]
        shares += [] if t.sensitivity_of_logistic is None else [t.sensitivity_of_logistic]
        rows.append([f"{100 * t.threshold:g}%", *(f"{share:z.1%}" for share in shares)])
    header += ["Logistic's sensitivity"] * (len(rows[0]) > len(header))
    text = (
        "Acting on everyone whose risk is at least the threshold. Net benefit is the share who are "
        "rightly flagged, less those wrongly flagged times the threshold's odds. Logistic "
        "regression's sensitivity is for flagging as many people."
    )
    return Section("Thresholds", text, Table(header, rows), is_printed=True)


def _curve(curve: RiskCurve) -> Chart:
    is_named = any(isinstance(value, str | bool) for value in curve.values)
    names = [str(value)[:12] for value in curve.values] if is_named else []
    x = range(len(names)) if names else list(map(float, curve.values))
    series = [Series(curve.feature, x, curve.risks)]
    return Chart(curve.label[:40], curve.feature, "Mean risk", series, x_names=names)
