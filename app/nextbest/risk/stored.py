"""The kinds of risk model, by the name of the part in which each is stored."""

from collections.abc import Mapping

from nextbest.arrays import Part
from nextbest.risk.estimator import BatchedEstimator
from nextbest.risk.model import RiskModel
from nextbest.risk.trees import BoostedTrees, Forest
from nextbest.spec.schema import Schema

_KINDS: dict[str, type[RiskModel]] = {
    "forest": Forest,
    "boosted": BoostedTrees,
    "estimator": BatchedEstimator,
}


def to_parts(risk_model: RiskModel) -> dict[str, Part]:
    return {name: risk_model.to_part() for name, kind in _KINDS.items() if type(risk_model) is kind}


def from_parts(parts: Mapping[str, Part], schema: Schema, classes: int) -> RiskModel:
    (name,) = _KINDS.keys() & parts.keys()
    return _KINDS[name].from_part(parts[name], schema, classes)
