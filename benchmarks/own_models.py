"""The user's own pipelines: a compiled search beside a prediction, a batched one beside the GA."""

import warnings

import numpy as np
from lightgbm import LGBMClassifier
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

import nextbest
from benchmarks import data
from benchmarks.timing import people_argument, print_table, timed

TREES = {
    "random forest": ensemble.RandomForestClassifier(min_samples_leaf=5, random_state=0),
    "extra trees": ensemble.ExtraTreesClassifier(min_samples_leaf=5, random_state=0),
    "gradient boosting": ensemble.GradientBoostingClassifier(random_state=0),
    "histogram boosting": ensemble.HistGradientBoostingClassifier(random_state=0),
    "XGBoost": XGBClassifier(n_jobs=1),
    "LightGBM": LGBMClassifier(n_jobs=1, verbose=-1),
}
OTHERS = {
    "logistic": LogisticRegression(max_iter=1000),
    "SVM": CalibratedClassifierCV(SVC(), cv=3, ensemble=False),
    "MLP": MLPClassifier([32], max_iter=60, random_state=0),
    "calibrated forest": CalibratedClassifierCV(
        ensemble.RandomForestClassifier(30, min_samples_leaf=5, random_state=0), cv=3
    ),
}


def adopted(split: data.Split, classifier: object) -> tuple[nextbest.Model, object, object]:
    """The model, its pipeline, and the test rows as that takes them."""
    features, target = split.spec["features"], split.spec["target"]["column"]
    words = [name for name, feature in features.items() if feature.get("type") == "category"]
    truths = {n: {"yes": 1, "no": 0} for n, f in features.items() if f.get("type") == "boolean"}
    train, test = (part.replace(truths).infer_objects() for part in (split.train, split.test))
    preparation = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), words),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    pipeline = make_pipeline(preparation, classifier).fit(train[list(features)], train[target])
    model = nextbest.train(split.spec | {"recommend": {}}, data=train, estimator=pipeline)
    return model, pipeline, test[list(features)]


def compiled(split: data.Split, classifier: object, at_most: int) -> list[str]:
    model, pipeline, rows = adopted(split, classifier)
    assert model.describe().recommend.path == "compiled"
    ours = [model.predict(row).risk for row in rows[:500].to_dict("records")]
    difference = np.abs(ours - pipeline.predict_proba(rows[:500])[:, 1]).max()
    people = split.positives(model, at_most)
    model.recommend(people[0])
    times = [
        [timed(model.recommend, [person])[1], timed(pipeline.predict_proba, [rows[:1]] * 3)[1]]
        for person in people
    ]
    search, prediction = np.mean(times, axis=0)
    return [f"{difference:.0e}", f"{1000 * search:.1f}", f"{search / prediction:.1f}"]


def batched(split: data.Split, classifier: object, at_most: int) -> list[str]:
    """The GA's generations are doubled until it has had at least `auto`'s time."""
    model, *_ = adopted(split, classifier)
    people = split.positives(model, at_most)

    def run(**fields: object) -> tuple[float, float]:
        plans, seconds = timed(lambda person: model.recommend(person, **fields), people)
        return 100 * np.mean([plan.risk_before - plan.risk_after for plan in plans]), seconds

    model.recommend(people[0], solver="ga", options={"max_iters": 2})
    (drop, seconds), generations = run(), 2
    while (rival := run(solver="ga", options={"max_iters": generations}))[1] < seconds:
        generations *= 2
    return [f"{drop:.2f}", f"{1000 * seconds:.0f}", f"{rival[0]:.2f}", f"{1000 * rival[1]:.0f}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    at_most = people_argument(__doc__, default=10)
    splits = {"student": data.student(), "NHANES": data.nhanes()}
    for measure, classifiers, header in (
        (compiled, TREES, ["Largest difference", "ms a search", "In its own predictions"]),
        (batched, OTHERS, ["`auto`: drop", "ms", "`ga`: drop", "ms"]),
    ):
        print_table(
            ["Data", "Classifier", *header],
            (
                [name, kind, *measure(split, classifier, at_most)]
                for name, split in splits.items()
                for kind, classifier in classifiers.items()
            ),
        )
