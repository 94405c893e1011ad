"""Fitting the effect model that a table and its spec call for."""

from dataclasses import dataclass

from nextbest.effects.joint_fitting import fit_joint
from nextbest.effects.model import EffectModel, NoEffects
from nextbest.tables.dataset import Dataset


@dataclass(frozen=True)
class FittedEffects:
    model: EffectModel
    scores: dict[str, tuple[float, float]]
    """For each indirect feature, by name, its sigma and its cross-validated R²."""


def fit_effects(data: Dataset, bandwidth: float | None = None) -> FittedEffects:
    if not len(data.schema.with_role("indirect")):
        return FittedEffects(NoEffects(), {})
    kernel, r_squared = fit_joint(data, bandwidth)
    by_column = sorted(zip(kernel.output_columns, kernel.sigmas, r_squared, strict=True))
    return FittedEffects(kernel, {data.schema[c].name: (sigma, r2) for c, sigma, r2 in by_column})
