"""Running every compiled kernel once, so that no request waits for the compiler."""

from nextbest.models.model import Model
from nextbest.recommend.solvers import SOLVERS


def warm_up(model: Model) -> None:
    info = model.describe()
    if info.recommend:
        for name, solver in SOLVERS.items():
            brief = {"max_iters": 2} if "max_iters" in solver.options.model_fields else {}
            model.recommend(info.example, solver=name, options=brief)
    if info.diagnose:
        model.diagnose()
        model.diagnose(unavailable=list(info.example)[1:])
