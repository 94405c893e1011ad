"""The text, tables and charts that a report shows for each kind of evaluation."""

from collections.abc import Callable
from dataclasses import replace

from nextbest.diagnose.explain import in_words
from nextbest.plan.replies import Support
from nextbest.report import Chart, Section, Series, Table, figure
from nextbest.store.manifest import MeanEffect
from nextbest.training.evaluate.advice_results import (
    AdviceEvaluation,
    Band,
    BudgetResult,
    Curve,
    Outlook,
    Treatment,
)
from nextbest.training.evaluate.diagnosis import DiagnosisEvaluation, Point
from nextbest.training.evaluate.intervals import Rate, shown
from nextbest.training.evaluate.judges import FAMILIES
from nextbest.training.evaluate.subgroups import Subgroup

_FEATURES_DRAWN = 8
_METHOD_NAMES = {
    "auto": "auto",
    "ifco": "ifco",
    "tree": "decision tree",
    "forest": "forest, all tests",
    "logistic": "logistic, all tests",
}
_ALL_TESTS = ("forest", "logistic")
_ABOUT_BASELINES = (
    ", and the tree over its depth. The forest and logistic regression do every test. Each "
    "baseline names its class by the same costs as `auto`."
)
_COST_AXES = {"tests": "Mean tests", "spent": "Mean money spent"}


def advice_sections(evaluation: AdviceEvaluation) -> list[Section]:
    """The first section holds the main table, and the paper's Figures 1 to 4."""
    outlook = [_outlook_section(evaluation.outlook)] if evaluation.outlook else []
    outlook += _treatment_sections(evaluation.learned) if evaluation.learned else []
    if not evaluation.results:
        return outlook
    sections = [_advice_section(evaluation), *outlook]
    if evaluation.support:
        sections.insert(1, _support_section(evaluation.support))
    if scores := evaluation.indirect_r_squared:
        rows = [[name, "" if score is None else f"{score:.3f}"] for name, score in scores.items()]
        text = (
            "The share of each one's variance that the kernel regression explains in held-out rows."
        )
        sections.append(Section("Indirect features", text, Table(["Feature", "R²"], rows)))
    if curves := sorted(evaluation.curves, key=lambda curve: curve.output):
        text = (
            "How much each indirect feature differs from its level at the first value of a direct "
            "one, with all else equal. An effect that the data cannot tell from zero has no curve."
        )
        sections.append(Section("Effects", text, svg=figure(list(map(_curve_chart, curves)))))
    return sections


def _curve_chart(curve: Curve) -> Chart:
    is_named = any(isinstance(value, str | bool) for value in curve.values)
    names = list(map(str, curve.values)) if is_named else []
    x = range(len(names)) if names else list(map(float, curve.values))
    series = [Series(f"effect of {curve.feature}", x, curve.effects)]
    return Chart(curve.output, curve.feature, "Difference", series, percent=False, x_names=names)


def _advice_section(evaluation: AdviceEvaluation) -> Section:
    curves: dict[str, list[BudgetResult]] = {}
    for result in evaluation.results:
        curves.setdefault(result.solver, []).append(result)
    charts = [
        Chart(
            f"Risk under {solver}",
            "Budget",
            "Risk",
            [_risk_series("claimed", curve), _risk_series("judged", curve)],
        )
        for solver, curve in curves.items()
    ]
    if len(curves) > 1:
        means = [
            replace(_risk_series("judged", curve), name=solver, band=None)
            for solver, curve in curves.items()
        ]
        charts.insert(0, Chart("Judged risk", "Budget", "Mean risk", means))
    charts.insert(1, _one_person_chart(evaluation, *next(iter(curves.items()))))
    judged = [f"Judged by {family}" for family in FAMILIES]
    among = "" if evaluation.among == "everyone" else f", among {evaluation.among}"
    charts = [replace(chart, title=chart.title + among) for chart in charts]
    header = ["Solver", "Budget", f"Benefit{among}", "Excludes zero", *judged, "Claimed", "Changes"]
    notes = [f"These figures are for {evaluation.among}, from {evaluation.people} held-out people."]
    notes += [f"{name} is not estimated. {why}" for name, why in evaluation.not_estimated.items()]
    if evaluation.takes_trials_as_given:
        notes.append("The judges take the spec's actions and hazard ratios as given.")
    return Section(
        "Advice",
        f"{evaluation.people} people whom training never saw, in {evaluation.indirect} mode. "
        "Drops in risk are means, in points. The benefit is the estimate that a plan gives, and "
        "claimed is the risk model's own drop. Each judge is a model of another family, fitted on "
        "other held-out rows. A judge sees only part of a true drop: in worlds with a known truth, "
        "the forest saw under half, and the smooth model three quarters or more. The charts show "
        "the forest, with bands from the 5th to the 95th percentile.",
        Table(header, [_budget_row(result) for result in evaluation.results], notes),
        figure(charts),
        is_printed=True,
    )


def _outlook_section(outlook: Outlook) -> Section:
    text = (
        f"Means over the plans of {outlook.people} people, at the default budget. They follow from "
        "the spec's figures, which this table cannot check. A plan gains "
        f"{outlook.years_gained:.2f} years alive and free of the outcome."
    )
    if outlook.benefit and outlook.number_needed_to_treat:
        text += (
            f" Its benefit is {100 * outlook.benefit:.1f} points. Among those with a step to take, "
            f"the number needed to treat is {outlook.number_needed_to_treat}."
        )
    rows = [[o.label, f"{o.before:.1%}", f"{o.after:.1%}"] for o in outlook.outcomes.values()]
    table = Table(["Within the horizon", "Without the plan", "With it"], rows) if rows else None
    return Section("Years and other outcomes", text, table)


def _treatment_sections(treatments: dict[str, Treatment]) -> list[Section]:
    def points(effect: MeanEffect | None) -> str:
        return shown(Rate(**dict(effect)) if effect else None, "z.1%").replace("%", "")

    header = ["Action", "Randomised", "Treated", "Others", "Overlap", "Drop in risk"]
    rows, sections = [], []
    for each in treatments.values():
        arms = each.arms
        counts = [f"{k:,} of {n:,}" for k, n in zip(arms.events, arms.rows, strict=True)]
        figures = [f"{arms.overlap:.0%}", points(each.effect), points(each.in_these_rows)]
        varies = ", ".join(arms.varies_with) or "nothing"
        rows.append([each.label, in_words(each.randomised), *counts, *figures, varies])
        balance = sorted(arms.balance.items(), key=lambda item: -item[1][0])
        table = Table(
            ["Feature", "Before weighting", "After"],
            [[name, f"{before:.2f}", f"{after:.2f}"] for name, (before, after) in balance],
        )
        text = "How far the arms differ, in standard deviations. Over 0.1 is usually thought a gap."
        sections.append(Section(f"Balance for {each.label}", text, table))
    text = (
        "Each arm's events, and the mean drop in points with its 95% interval: from the training "
        "rows, and worked out again in these. Overlap is the share of people whose like are in "
        "both arms. The drop is theirs, and nobody else is advised the action."
    )
    table = Table([*header, "In these rows", "Varies with"], rows)
    return [Section("Learned effects", text, table, is_printed=True), *sections]


def _support_section(support: dict[str, Support]) -> Section:
    rows = [
        [name, f"{each.probability:.0%}", in_words(each.supported), in_words(each.advised)]
        for name, each in support.items()
    ]
    return Section(
        "Support in the data",
        "For each direct feature, the probability that moving it goes with a lower risk, once the "
        "other features are allowed for. It is from the training rows.",
        Table(["Feature", "Probability", "Supported", "Advised"], rows),
    )


def _one_person_chart(
    evaluation: AdviceEvaluation, solver: str, curve: list[BudgetResult]
) -> Chart:
    largest = sorted(evaluation.one_person.items(), key=lambda item: -max(map(abs, item[1])))
    moves = [
        Series(name, [0, *(r.budget for r in curve)], [0, *sizes])
        for name, sizes in largest[:_FEATURES_DRAWN]
    ]
    title = f"One person's largest changes under {solver}"
    return Chart(title, "Budget", "Change, in scales", moves, percent=False)


def _risk_series(kind: str, curve: list[BudgetResult]) -> Series:
    """The "claimed" or "judged" risk against budget, starting from the risk with no change."""
    bands: list[Band] = [
        getattr(curve[0], f"{kind}_before"),
        *(getattr(r, f"{kind}_after") for r in curve),
    ]
    limits = [band.low for band in bands], [band.high for band in bands]
    return Series(kind, [0, *(r.budget for r in curve)], [band.mean for band in bands], limits)


def _budget_row(result: BudgetResult) -> list[str]:
    def points(drop: float | None) -> str:
        return "none" if drop is None else f"{100 * drop:.2f}"

    def percent(share: float | None) -> str:
        return "none" if share is None else f"{share:.0%}"

    return [
        result.solver,
        f"{result.budget:.3g}",
        points(result.benefit),
        percent(result.excludes_zero),
        *map(points, [*result.judged_drops.values(), result.claimed_drop]),
        f"{result.changes:.1f}",
    ]


def diagnosis_sections(
    evaluation: DiagnosisEvaluation, label: Callable[[str], str]
) -> list[Section]:
    evaluation = evaluation.model_copy(deep=True)
    for point in evaluation.points:
        point.recall = {label(name): each for name, each in point.recall.items()}
        point.rates = {label(name): each for name, each in point.rates.items()}
    for group in (group for groups in evaluation.subgroups.values() for group in groups):
        group.misses = {label(name): each for name, each in group.misses.items()}
    pretest = [_pretest_section(evaluation)] if evaluation.pretest else []
    main = [_diagnosis_section(evaluation), _error_rates_section(evaluation)]
    return main + pretest + subgroup_sections(evaluation.subgroups)


def _diagnosis_section(evaluation: DiagnosisEvaluation) -> Section:
    classes = list(evaluation.points[0].recall)
    header = ["Method", "Accuracy", "Tests", "Spent", "Calibration error"]
    rows = [
        [
            _method_name(point),
            *(f"{point.accuracy:.1%}", f"{point.tests:.2f}", f"{point.spent:,.2f}"),
            f"{point.calibration_error:.3f}",
            *("" if recall is None else f"{recall:.1%}" for recall in point.recall.values()),
        ]
        for point in evaluation.points
    ]
    charts = [
        _diagnosis_chart(evaluation, klass, axis)
        for klass in (None, *classes)
        for axis in _COST_AXES
    ]
    return Section(
        "Diagnosis",
        f"{evaluation.rows:,} rows that training never saw. The policies are swept over the error "
        f"cost{_ABOUT_BASELINES if evaluation.points[-1].method in _ALL_TESTS else '.'}",
        Table(header + [f"Recall: {name}" for name in classes], rows),
        figure(charts),
        is_printed=True,
    )


def _error_rates_section(evaluation: DiagnosisEvaluation) -> Section:
    """The policies at the error cost that is nearest to the spec's, and two baselines."""
    costs = [point.error_cost for point in evaluation.points if point.error_cost is not None]
    nearest = min(costs, key=lambda cost: abs(cost - evaluation.error_cost))

    rows = [
        [_method_name(point), name, *(shown(rate) for _, rate in rates), shown(point.referred)]
        for point in evaluation.points
        if point.error_cost == nearest or point.method in _ALL_TESTS
        for name, rates in point.rates.items()
    ]
    return Section(
        "Error rates",
        "Each class against all others, among the cases that were not referred, with 95% "
        "bootstrap intervals. The positive and negative predictive values (PPV and NPV) hold only "
        "where each class is as common as in these rows.",
        Table(["Method", "Class", "Sensitivity", "Specificity", "PPV", "NPV", "Referred"], rows),
        is_printed=True,
    )


def _pretest_section(evaluation: DiagnosisEvaluation) -> Section:
    rows = [
        [name, shown(g.auc, ".3f"), *map(shown, (g.predicted, g.observed, g.calibration_gap))]
        for name, g in evaluation.pretest.items()
    ]
    return Section(
        "Pre-test chances",
        "The formula against these rows, with 95% bootstrap intervals. Where the gap's interval "
        "leaves out zero, requests from this clinic need a `prior`.",
        Table(["Class", "AUC", "Mean pre-test chance", "Observed", "Gap"], rows),
        is_printed=True,
    )


def subgroup_sections(by_column: dict[str, list[Subgroup]]) -> list[Section]:
    text = (
        "Each subgroup of the held-out rows, with 95% bootstrap intervals. Where a gap's interval "
        "leaves out zero, the model's chances are too high or too low for that group."
    )
    return [
        Section(f"By {name}", text, _subgroup_table(name, groups), is_printed=True)
        for name, groups in by_column.items()
    ]


def _subgroup_table(column: str, groups: list[Subgroup]) -> Table:
    if classes := list(groups[0].misses):
        header = ["Confidence", "Accuracy", "Gap", *(f"Missed: {c}" for c in classes), "Referred"]
        last = [[*group.misses.values(), group.referred] for group in groups]
    else:
        no_plan = "No plan, among those with the outcome"
        header = ["Mean risk", "Observed", "Gap", "Benefit", no_plan]
        last = [[group.benefit, group.no_plan_among_those_with_outcome] for group in groups]
    rows = []
    for group, own in zip(groups, last, strict=True):
        rates = [group.predicted, group.observed, group.calibration_gap, *own]
        rows.append([group.group, f"{group.rows:,}", shown(group.auc, ".3f"), *map(shown, rates)])
    return Table([column, "Rows", "AUC", *header], rows)


def _method_name(point: Point) -> str:
    if point.error_cost is not None:
        return f"{point.method}, error cost {point.error_cost:g}"
    return _METHOD_NAMES[point.method] if point.depth is None else f"tree, depth {point.depth}"


def _diagnosis_chart(evaluation: DiagnosisEvaluation, klass: str | None, axis: str) -> Chart:
    """Plot the recall of `klass`, or accuracy if that is None, against tests or money spent."""
    widest = max(getattr(p, axis) for p in evaluation.points if p.method not in _ALL_TESTS)
    series = []
    for method, name in _METHOD_NAMES.items():
        scores = [(p, p.accuracy if klass is None else p.recall[klass]) for p in evaluation.points]
        x = [getattr(p, axis) for p, score in scores if p.method == method and score is not None]
        y = [score for p, score in scores if p.method == method and score is not None]
        if method in _ALL_TESTS and x:
            # The forest does every test, so a point at its own x would squash the other curves.
            # It is drawn as a horizontal line, with its x in the legend.
            series.append(Series(f"{name} ({x[0]:,.6g})", [0, widest], y * 2, dashed=True))
        elif x:
            series.append(Series(name, x, y))
    title = "Accuracy" if klass is None else f"Recall of {klass}"
    return Chart(title, _COST_AXES[axis], "Accuracy" if klass is None else "Recall", series)
