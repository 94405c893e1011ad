"""The figures on the cvd model's card: five-fold quality, and what quitting does for smokers."""

import numpy as np
from sklearn.metrics import brier_score_loss, roc_auc_score

from benchmarks import data
from benchmarks.timing import print_table


def measure(monotone: bool) -> list[str]:
    events, risks, direct, with_indirect = [], [], [], []
    for split in data.five_folds(*data.bundled("cvd")):
        model = split.with_settings("recommend", monotone=monotone).fit()
        levers = [f.name for f in model.describe().features if f.role == "direct"]
        only_smoking = {name: {"locked": True} for name in levers} | {"cigarettes_per_day": {}}
        for person, label in split.cases(model):
            events.append(label == "1")
            today = model.predict(person, impute=True)
            risks.append(today.risk)
            if person.get("cigarettes_per_day"):
                # Imputing again would give the gaps a non-smoker's values.
                after = model.predict(person | today.imputed | {"cigarettes_per_day": 0})
                direct.append(today.risk - after.risk)
                # With one lever and an ample budget, LVP tries exactly one plan: quitting.
                plan = model.recommend(
                    person,
                    impute=True,
                    solver="lvp_bi",
                    budget=100,
                    min_benefit=0,
                    features=only_smoking,
                )
                with_indirect.append(plan.risk_before - plan.risk_after)
    return [
        "monotone" if monotone else "plain",
        f"{roc_auc_score(events, risks):.3f}",
        f"{brier_score_loss(events, risks):.4f}",
        f"{np.mean(np.array(direct) > 0):.1%} of {len(direct)}",
        f"{np.mean(np.array(direct) < -1e-12):.1%}",
        f"{np.mean(np.array(with_indirect) > 0):.1%}",
    ]


if __name__ == "__main__":
    header = [
        "Forest",
        "AUC",
        "Brier",
        "Quitting lowers risk",
        "Raises it",
        "Lowers it, with indirect effects",
    ]
    print_table(header, [measure(True), measure(False)])
