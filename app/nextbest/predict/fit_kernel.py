"""Fitting the kernel regression: a sigma for each indirect feature, by leave-one-out error."""

from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Bools, Floats
from nextbest.features.dataset import Dataset
from nextbest.predict.kernel import MISMATCH, KernelRegression

WIDEST_SIGMA = 8.0
RUNGS = 19  # Down to a sigma of 1/64.
_HELD_OUT_ROWS = 2000  # Keeps the fitting linear in the number of rows.
_BLOCK_ROWS = 32


@dataclass(frozen=True)
class FittedKernel:
    kernel: KernelRegression
    r_squared: Floats
    """For each output, the share of its variance that H explains in held-out rows."""


def fit_kernel(data: Dataset, bandwidth: float | None) -> FittedKernel:
    rows = data.imputed_rows()
    input_columns = data.schema.with_role("fixed", "direct")
    output_columns = data.schema.with_role("indirect")
    is_category = np.array([data.schema[c].type == "category" for c in input_columns], dtype=bool)
    inputs = rows[:, input_columns]
    low, span = inputs.min(axis=0), np.ptp(inputs, axis=0)
    span[span == 0] = 1
    inputs = (inputs - low) / span
    outputs, measured = rows[:, output_columns], ~np.isnan(data.rows[:, output_columns])

    widest, rungs = (WIDEST_SIGMA, RUNGS) if bandwidth is None else (bandwidth, 1)
    errors, baseline = _held_out_errors(inputs, is_category, outputs, measured, widest, rungs)
    best = errors.argmin(axis=0)
    order = np.argsort(best, kind="stable")
    part = {
        "input_columns": input_columns,
        "is_category": is_category,
        "low": low,
        "span": span,
        "inputs": inputs.T,
        "output_columns": output_columns[order],
        "outputs": outputs.T[order],
        "narrowing": best[order] - best.min(),
        "widest": widest * 0.5 ** (best.min() / 2),
    }
    unexplained = np.divide(errors.min(axis=0), baseline, np.ones(len(best)), where=baseline > 0)
    return FittedKernel(KernelRegression.from_part(part, data.schema), 1 - unexplained[order])


def _held_out_errors(
    inputs: Floats, is_category: Bools, outputs: Floats, measured: Bools, widest: float, rungs: int
) -> tuple[Floats, Floats]:
    """Squared errors for each rung and output, and those of the plain mean.

    Only measured cells are scored, and only a few rows' distances are held at a time.
    """
    held_out = np.random.default_rng(0).permutation(len(inputs))[:_HELD_OUT_ROWS]
    numbers = inputs[:, ~is_category]
    norms = (numbers**2).sum(axis=1)
    errors = np.zeros((rungs, outputs.shape[1]))
    for start in range(0, len(held_out), _BLOCK_ROWS):
        block = held_out[start : start + _BLOCK_ROWS]
        # A row's own norm is left out: it cancels when the nearest distance is subtracted.
        distances = norms - 2 * numbers[block] @ numbers.T
        for category in inputs.T[is_category]:
            distances += MISMATCH * (category[block, None] != category)
        distances[np.arange(len(block)), block] = np.inf
        distances -= distances.min(axis=1, keepdims=True)
        weights = np.exp(-distances / (2 * widest**2))
        for rung in range(rungs):
            weights *= weights > 1e-100  # Subnormal numbers are slow.
            misses = weights @ outputs / weights.sum(axis=1, keepdims=True) - outputs[block]
            errors[rung] += (misses**2 * measured[block]).sum(axis=0)
            weights *= weights
    spread = (outputs[held_out] - outputs.mean(axis=0)) ** 2
    return errors, (spread * measured[held_out]).sum(axis=0)
