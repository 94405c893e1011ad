"""Running every compiled kernel once, so that no request waits for the compiler."""

from contextlib import suppress

from nextbest.diagnose.planning.planner import warm_up_planner
from nextbest.errors import RequestError
from nextbest.model import Model
from nextbest.plan.warmup import warm_up_solvers


def warm_up(model: Model) -> None:
    info = model.describe()
    if info.recommend:
        warm_up_solvers()
        with suppress(RequestError):  # The user's own estimator may refuse the example.
            model.recommend(info.example, solver="lvp_fi")
            if info.actions:
                model.worklist([info.example])
    if info.diagnose:
        warm_up_planner()
        model.diagnose()
