"""Advising the rows of a table, each by itself."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from nextbest.errors import Fault, RequestError
from nextbest.features.schema import Schema
from nextbest.features.spec import TableSpec
from nextbest.features.table import Row, Table
from nextbest.messages import Faults
from nextbest.recommend import tabular
from nextbest.recommend.people import People
from nextbest.recommend.plan import Plan
from nextbest.recommend.recommender import Recommender
from nextbest.recommend.request import BudgetedSettings


@dataclass(frozen=True)
class RowAdviser:
    recommender: Recommender
    settings: BudgetedSettings
    people: People

    @property
    def schema(self) -> Schema:
        return self.recommender.predictor.schema

    def advise(self, row: Row) -> tuple[Plan | None, list[Fault]]:
        try:
            instance = self.people.instance(row, self.schema, self.settings.impute)
            return self.recommender.plan(instance, self.settings, Faults()), []
        except RequestError as error:
            return None, list(error.faults)


def advise_frame(recommender: Recommender, settings: BudgetedSettings, frame: Any) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise RequestError([Fault("", f"people must be a DataFrame, not {type(frame).__name__}")])
    schema = recommender.predictor.schema
    table = Table(frame, list(schema.columns), TableSpec())
    adviser = RowAdviser(recommender, settings, People.survey(table, schema, settings.impute))
    lines = [tabular.result_cells(*adviser.advise(row), schema) for row in table.rows()]
    results = pd.DataFrame(lines, frame.index, tabular.result_columns(schema))
    kept = frame.iloc[:, list(adviser.people.others.values())]
    kept = kept.set_axis(tabular.clear_of(results.columns, kept.columns), axis=1)
    return pd.concat([kept, results], axis=1)
