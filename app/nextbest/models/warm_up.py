"""Running every compiled kernel once, so that no request waits for the compiler."""

from contextlib import suppress

from nextbest.errors import RequestError
from nextbest.models.model import Model
from nextbest.recommend.solvers import SOLVERS


def warm_up(model: Model) -> None:
    info = model.describe()
    if info.recommend:
        for name, solver in SOLVERS.items():
            brief = {"max_iters": 2} if "max_iters" in solver.options.model_fields else {}
            with suppress(RequestError):  # The user's own estimator may refuse the example.
                model.recommend(info.example, solver=name, options=brief)
    if info.diagnose:
        model.diagnose()
        model.diagnose(unavailable=list(info.example)[1:])
