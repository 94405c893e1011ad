"""Running every compiled kernel once, so that no request waits for the compiler."""

from contextlib import suppress

from nextbest.diagnose.planning.rehearsal import rehearse_planning
from nextbest.errors import RequestError
from nextbest.models.model import Model
from nextbest.recommend.rehearsal import rehearse


def warm_up(model: Model) -> None:
    info = model.describe()
    if info.recommend:
        rehearse()
        with suppress(RequestError):  # The user's own estimator may refuse the example.
            model.recommend(info.example, solver="lvp_fi")
    if info.diagnose:
        rehearse_planning()
        model.diagnose()
