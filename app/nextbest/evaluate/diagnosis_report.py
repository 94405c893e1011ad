"""The table and the plot of a diagnosis evaluation."""

from nextbest.evaluate.chart import Chart, Series, figure
from nextbest.evaluate.diagnosis import DiagnosisEvaluation, Point
from nextbest.evaluate.report import Section, Table

_NAMES = {"auto": "auto", "ifco": "ifco", "tree": "decision tree", "forest": "forest, all tests"}
_AXES = {"tests": "Mean tests", "spent": "Mean money spent"}


def diagnosis_section(evaluation: DiagnosisEvaluation) -> Section:
    classes = list(evaluation.points[0].recall)
    header = ["Method", "Accuracy", "Tests", "Spent", "Calibration error"]
    rows = [
        [
            _name(point),
            *(f"{point.accuracy:.1%}", f"{point.tests:.2f}", f"{point.spent:,.2f}"),
            f"{point.calibration_error:.3f}",
            *("" if recall is None else f"{recall:.1%}" for recall in point.recall.values()),
        ]
        for point in evaluation.points
    ]
    charts = [_chart(evaluation, klass, axis) for klass in (None, *classes) for axis in _AXES]
    return Section(
        "Diagnosis",
        f"{evaluation.rows:,} rows that training never saw. The policies are swept over the error "
        "cost, and the tree over its depth. The forest does every test.",
        Table(header + [f"Recall: {name}" for name in classes], rows),
        figure(charts),
    )


def _name(point: Point) -> str:
    if point.error_cost is not None:
        return f"{point.method}, error cost {point.error_cost:g}"
    return _NAMES[point.method] if point.depth is None else f"tree, depth {point.depth}"


def _chart(evaluation: DiagnosisEvaluation, klass: str | None, axis: str) -> Chart:
    """Accuracy, or one class's recall."""
    widest = max(getattr(p, axis) for p in evaluation.points if p.method != "forest")
    series = []
    for method, name in _NAMES.items():
        scores = [(p, p.accuracy if klass is None else p.recall[klass]) for p in evaluation.points]
        x = [getattr(p, axis) for p, score in scores if p.method == method and score is not None]
        y = [score for p, score in scores if p.method == method and score is not None]
        if method == "forest" and x:  # As a level, since its own x could dwarf the others.
            series.append(Series(f"{name} ({x[0]:,.6g})", [0, widest], y * 2, dashed=True))
        else:
            series.append(Series(name, x, y))
    title = "Accuracy" if klass is None else f"Recall of {klass}"
    return Chart(title, _AXES[axis], "Accuracy" if klass is None else "Recall", series)
