"""A toy problem that takes every solver down every compiled path.

A real model will not do for this: which paths it takes depends on the person.
"""

from functools import cache

import numpy as np

from nextbest.arrays import frozen
from nextbest.messages import Faults
from nextbest.recommend import projection
from nextbest.recommend.levers import LeverSet
from nextbest.recommend.predictor import Predictor
from nextbest.recommend.recommender import Recommender
from nextbest.recommend.request import RecommendRequest
from nextbest.recommend.solvers import SOLVERS
from nextbest.risk.trees import LEAF, NO_SUBSET, NODE, Forest
from nextbest.spec.features import Feature
from nextbest.spec.model_toml import RecommendSpec
from nextbest.spec.schema import Schema

_LEVERS = 16  # Enough that `auto` searches and does not enumerate.


@cache
def warm_up_solvers() -> None:
    recommender = _toy()
    schema = recommender.predictor.schema
    for name, solver in SOLVERS.items():
        brief = {"max_iters": 2} if "max_iters" in solver.options.model_fields else {}
        request = RecommendRequest(instance=schema.example(), solver=name, options=brief)
        recommender.recommend(request, Faults())
    # Tidying calls this one from Python, and only for very fine steps.
    lever_set = recommender.lever_set
    levers = lever_set.for_person(schema.person(schema.example(), False, Faults()), {}, Faults())
    projection.step_beside(frozen(levers)[0], lever_set.levels, 0.5, 1)


def _toy() -> Recommender:
    """One stump for each lever."""
    lever = {"role": "direct", "cost_up": 0.2, "advise_min": 0, "advise_max": 1, "step": 1}
    schema = Schema(
        [
            Feature.model_validate(
                lever | {"name": f"x{j}", "label": "", "example": 0, "typical": 0}
            )
            for j in range(_LEVERS)
        ]
    )
    leaf = (0, LEAF, NO_SUBSET, 0, 0)
    stumps = [[(0.5, j, NO_SUBSET, 3 * j + 1, 3 * j + 2), leaf, leaf] for j in range(_LEVERS)]
    part = {
        "roots": 3 * np.arange(_LEVERS),
        "nodes": np.array(stumps, NODE).ravel(),
        "members": np.zeros(0, np.bool_),
        "shares": np.tile([[0.5, 0.5], [0.0, 1.0], [1.0, 0.0]], (_LEVERS, 1)),
    }
    heading = dict.fromkeys(("model", "model_version", "outcome", "interpretation"), "")
    predictor = Predictor(
        schema, ["no", "yes"], Forest.from_part(part, schema, 2), 1, None, heading=heading
    )
    return Recommender(predictor, LeverSet(schema, np.ones(_LEVERS)), RecommendSpec())
