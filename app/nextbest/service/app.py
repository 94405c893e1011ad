"""Putting the service together."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline

from nextbest.models.catalogue import Catalogue
from nextbest.models.warm_up import warm_up
from nextbest.service.openapi import complete_openapi
from nextbest.service.problems import answer_errors_with_problems
from nextbest.service.routes import BODIES, router

_DESCRIPTION = """
What should this person change, and what should we ask next?

The figures are a model's predictions. They are associations, not proven effects, and nextbest is
not a medical device.
"""


def create_app(catalogue: Catalogue) -> FastAPI:
    for model in catalogue:
        warm_up(model)
    app: FastAPI = FastAPIOffline(
        title="nextbest", version=version("nextbest"), description=_DESCRIPTION, redoc_url=None
    )
    app.state.catalogue = catalogue
    app.include_router(router)
    app.add_api_route("/", lambda: RedirectResponse("docs"), include_in_schema=False)
    answer_errors_with_problems(app)
    complete_openapi(app, BODIES, catalogue)
    return app
