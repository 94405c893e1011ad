"""The POST routes. Each finds the model, hands it the request, and returns what it says."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from nextbest.diagnose.messages import DiagnoseRequest, Step
from nextbest.diagnose.policy import EFFORTS
from nextbest.model.description import Route
from nextbest.model.model import Model, remembered_step
from nextbest.recommend.batch import Batch, BatchRequest
from nextbest.recommend.plan import Frontier, Plan
from nextbest.recommend.predictor import Prediction, PredictRequest
from nextbest.recommend.request import FrontierRequest, RecommendRequest
from nextbest.recommend.solvers import SOLVERS
from nextbest.service.body import parse_fields, read_body
from nextbest.service.lanes import Lane, is_slow
from nextbest.service.observer import Facts
from nextbest.service.registry import LiveCatalogue

# In bytes of body: what the event loop may parse, and what it may also look up in the memory.
_PARSED_AT_ONCE = 256 * 1024
_LOOKED_UP_AT_ONCE = 2048


@dataclass(frozen=True)
class Question:
    route: Route
    method: str
    request: type[BaseModel]
    reply: type[BaseModel]
    meaning: str


QUESTIONS = {
    "/recommend": Question(
        *("recommend", "recommend", RecommendRequest, Plan),
        "The changes that lower a person's predicted risk most within a budget of effort.",
    ),
    "/recommend/frontier": Question(
        *("recommend", "frontier", FrontierRequest, Frontier),
        "Risk against budget: a plan for each budget, never worse for a larger one.",
    ),
    "/recommend/batch": Question(
        *("recommend", "recommend_batch", BatchRequest, Batch),
        "A plan for each of up to 1,000 people, in order. A bad instance gets its own `errors`.",
    ),
    "/predict": Question(
        *("predict", "predict", PredictRequest, Prediction),
        "A person's predicted risk, and the probability of each class.",
    ),
    "/diagnose": Question(
        *("diagnose", "diagnose", DiagnoseRequest, Step),
        "The next test that is worth its price, or a final class. Send all findings each time.",
    ),
}


@dataclass(frozen=True)
class Desk:
    """Takes the questions of one worker."""

    models: LiveCatalogue
    quick: Lane
    slow: Lane

    async def answer(self, question: Question, request: Request) -> Response:
        body, gone = await read_body(request), request.is_disconnected
        if len(body) <= _PARSED_AT_ONCE:
            fields = parse_fields(body)
        else:
            fields = await self.slow.run(lambda: parse_fields(body), gone)
        model = self.models.catalogue.for_request(question.route, fields.get("model"))
        _note(request.scope["facts"], question, model, fields)

        reply: str | bytes | None = None
        if question.route == "diagnose" and len(body) <= _LOOKED_UP_AT_ONCE:
            reply = remembered_step(model, fields)
        if reply is None:
            lane = self.slow if len(body) > _PARSED_AT_ONCE or is_slow(fields) else self.quick
            ask = getattr(model, question.method)
            reply = await lane.run(lambda: ask(**fields).model_dump_json(), gone)
        return Response(reply, media_type="application/json")


def _note(facts: Facts, question: Question, model: Model, fields: dict[str, Any]) -> None:
    facts.model, facts.model_version = model.name, model.version
    if question.route != "predict":
        key, known = ("policy", EFFORTS) if question.route == "diagnose" else ("solver", SOLVERS)
        chosen = fields.get(key, "auto")
        facts.solver = chosen if isinstance(chosen, str) and chosen in known else "unknown"
