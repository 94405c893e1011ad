"""The tables and plots of an evaluation of advice: the paper's Figures 1 to 4, and more."""

from dataclasses import replace

from nextbest.evaluate.advice_results import AdviceEvaluation, Band, BudgetResult
from nextbest.evaluate.chart import Chart, Series, figure
from nextbest.evaluate.report import Section, Table

_FEATURES_DRAWN = 8


def advice_sections(evaluation: AdviceEvaluation) -> list[Section]:
    sections = [_risk_section(evaluation), _model_section(evaluation)]
    if scores := evaluation.indirect_r_squared:
        rows = [[name, "" if score is None else f"{score:.3f}"] for name, score in scores.items()]
        text = (
            "The share of each one's variance that the kernel regression explains in held-out rows."
        )
        sections.append(Section("Indirect features", text, Table(["Feature", "R²"], rows)))
    return sections


def _risk_section(evaluation: AdviceEvaluation) -> Section:
    curves: dict[str, list[BudgetResult]] = {}
    for result in evaluation.results:
        curves.setdefault(result.solver, []).append(result)
    charts = [
        Chart(
            f"Risk under {solver}",
            "Budget",
            "Risk",
            [_series("claimed", curve), _series("judged", curve)],
        )
        for solver, curve in curves.items()
    ]
    if len(curves) > 1:
        means = [
            replace(_series("judged", curve), name=solver, band=None)
            for solver, curve in curves.items()
        ]
        charts.insert(0, Chart("Judged risk", "Budget", "Mean risk", means))
    solver, curve = next(iter(curves.items()))
    largest = sorted(evaluation.one_person.items(), key=lambda item: -max(map(abs, item[1])))
    moves = [
        Series(name, [0, *(r.budget for r in curve)], [0, *sizes])
        for name, sizes in largest[:_FEATURES_DRAWN]
    ]
    charts.insert(
        1,
        Chart(
            f"One person's largest changes under {solver}",
            "Budget",
            "Change, in scales",
            moves,
            percent=False,
        ),
    )
    header = [
        "Solver",
        "Budget",
        "Claimed drop",
        "Judged drop",
        "Cross-checked drop",
        "Interval covers",
        "Changes",
    ]
    return Section(
        "Advice",
        f"{evaluation.people} people whom training never saw, in {evaluation.indirect} mode. "
        "Claimed is the model's own figure. Judged is that of a forest and a kernel regression "
        "fitted on other held-out rows. Lines are means, bands run from the 5th to the 95th "
        "percentile, and drops are in points.",
        Table(header, [_row(result) for result in evaluation.results]),
        figure(charts),
    )


def _series(kind: str, curve: list[BudgetResult]) -> Series:
    bands: list[Band] = [
        getattr(curve[0], f"{kind}_before"),
        *(getattr(r, f"{kind}_after") for r in curve),
    ]
    limits = [band.low for band in bands], [band.high for band in bands]
    return Series(kind, [0, *(r.budget for r in curve)], [band.mean for band in bands], limits)


def _row(result: BudgetResult) -> list[str]:
    drops = (result.claimed_drop, result.judged_drop, result.cross_checked_drop)
    return [
        result.solver,
        f"{result.budget:.3g}",
        *("" if drop is None else f"{100 * drop:.2f}" for drop in drops),
        "" if result.coverage is None else f"{result.coverage:.0%}",
        f"{result.changes:.1f}",
    ]


def _model_section(evaluation: AdviceEvaluation) -> Section:
    predicted = [decile.predicted for decile in evaluation.calibration]
    observed = Series(
        "by tenth of predicted risk", predicted, [d.observed for d in evaluation.calibration]
    )
    ideal = Series("perfect", [0, predicted[-1]], [0, predicted[-1]], dashed=True)
    text = f"Fit on {evaluation.training_rows:,} rows, tested on {evaluation.held_out_rows:,}."
    if risk := evaluation.risk:
        text += (
            f" AUC {risk.auc:.3f}. Brier score {risk.brier:.4f}, where always predicting the base "
            f"rate scores {risk.brier_of_base_rate:.4f}."
        )
    chart = Chart("Calibration", "Predicted risk", "Share with the outcome", [observed, ideal])
    return Section("The risk model", text, svg=figure([chart]))
