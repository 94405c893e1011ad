"""Accuracy against tests and money, along a sweep of the error cost."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from joblib import Parallel, delayed
from pydantic import BaseModel

from nextbest.arrays import Bools, Floats, Ints
from nextbest.evaluate.baselines import Baselines
from nextbest.evaluate.interviews import Outcomes, interview
from nextbest.model.sources import Sources
from nextbest.model.training import fit
from nextbest.spec.model_toml import Spec
from nextbest.tables.dataset import Dataset

Method = Literal["auto", "ifco", "tree", "forest"]
SWEEP = (0.01, 0.03, 0.1, 0.3, 1, 3)
"""The default error costs, as multiples of the spec's."""
_DEPTHS = (1, 2, 3, 4, 6, 8)


class Point(BaseModel):
    method: Method
    error_cost: float | None
    depth: int | None
    accuracy: float
    recall: dict[str, float | None]
    tests: float
    spent: float
    calibration_error: float


class DiagnosisEvaluation(BaseModel):
    model: str
    rows: int
    splits: int
    points: list[Point]


_Key = tuple[Method, float | None, int | None]


def evaluate_diagnosis(
    spec: Spec,
    splits: Sequence[tuple[Dataset, Dataset]],
    error_costs: Sequence[float],
    progress: Callable[[str], None],
    jobs: int = -1,
) -> DiagnosisEvaluation:
    """Each split is its training rows and its held-out rows. A cost table is scaled as a whole."""
    spec = spec.model_copy(update={"recommend": None})
    work = Parallel(jobs if len(splits) > 1 else 1, return_as="generator")
    results = []
    progress(f"Training and interviewing, in {len(splits)} splits")
    for result in work(delayed(_one_split)(spec, *split, error_costs) for split in splits):
        results.append(result)
        progress(f"Finished split {len(results)} of {len(splits)}")
    labels = np.concatenate([held_out.labels for _, held_out in splits])
    points = [
        _point(key, [r[key] for r in results], labels, splits[0][0].classes) for key in results[0]
    ]
    return DiagnosisEvaluation(model=spec.name, rows=len(labels), splits=len(splits), points=points)


def calibration_error(confidence: Floats, is_right: Bools) -> float:
    """The mean gap between confidence and accuracy, over ten equal bands of confidence."""
    bands = np.minimum(confidence * 10, 9).astype(int)
    return float(np.abs(np.bincount(bands, confidence - is_right)).sum() / len(bands))


def _one_split(
    spec: Spec, training: Dataset, held_out: Dataset, error_costs: Sequence[float]
) -> dict[_Key, Outcomes]:
    interviewer = fit(spec, training, Sources(), lambda _: None)._engines.interviewer
    assert interviewer
    matrix = interviewer.error_cost
    mistakes = ~np.eye(len(matrix), dtype=bool)
    typical = float(matrix[mistakes].mean())
    shape = matrix / typical if typical else mistakes.astype(float)
    results: dict[_Key, Outcomes] = {}
    for name, policy in interviewer.policies.items():
        for cost in sorted(error_costs) or [factor * (typical or 1000) for factor in SWEEP]:
            results[name, cost, None] = interview(policy, held_out.rows, cost * shape)
    baselines = Baselines(training, held_out, shape)
    for depth in _DEPTHS:
        results["tree", None, depth] = baselines.tree(depth)
    results["forest", None, None] = baselines.forest()
    return results


def _point(key: _Key, parts: list[Outcomes], labels: Ints, classes: list[str]) -> Point:
    said, confidence, tests, spent = map(
        np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)
    )
    is_right = said == labels
    return Point(
        method=key[0],
        error_cost=key[1],
        depth=key[2],
        accuracy=is_right.mean(),
        recall={
            name: is_right[labels == c].mean() if c in labels else None
            for c, name in enumerate(classes)
        },
        tests=tests.mean(),
        spent=spent.mean(),
        calibration_error=calibration_error(confidence, is_right),
    )
