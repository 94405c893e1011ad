"""The kinds of risk model, by the name of the part in which each is stored."""

from collections.abc import Mapping

from nextbest.arrays import Part
from nextbest.features.schema import Schema
from nextbest.predict.boosted import Boosted
from nextbest.predict.estimator import BatchedEstimator
from nextbest.predict.forest import Forest
from nextbest.predict.risk_model import RiskModel

_KINDS: dict[str, type[RiskModel]] = {
    "forest": Forest,
    "boosted": Boosted,
    "estimator": BatchedEstimator,
}


def to_parts(risk_model: RiskModel) -> dict[str, Part]:
    return {name: risk_model.to_part() for name, kind in _KINDS.items() if type(risk_model) is kind}


def from_parts(parts: Mapping[str, Part], schema: Schema, classes: int) -> RiskModel:
    (name,) = _KINDS.keys() & parts.keys()
    return _KINDS[name].from_part(parts[name], schema, classes)
