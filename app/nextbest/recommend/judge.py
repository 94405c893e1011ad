"""The independent model by which advice is judged (section 4.1.4 of the paper)."""

from sklearn.ensemble import RandomForestClassifier

from nextbest.effects.joint_fitting import fit_kernel
from nextbest.recommend.predictor import Predictor
from nextbest.risk.training import grow
from nextbest.risk.trees import Forest
from nextbest.tables.dataset import Dataset

# Whatever nextbest's own defaults become, these stay.
JUDGE_TREES = 300
JUDGE_LEAF = 5


def fit_judge(
    data: Dataset, avoid: int, trees: int = JUDGE_TREES, leaf: int = JUDGE_LEAF, jobs: int = -1
) -> Predictor:
    """A plain random forest, and a kernel regression of its own."""
    has_indirect = len(data.schema.with_role("indirect")) > 0
    kernel = fit_kernel(data, None).kernel if has_indirect else None
    return Predictor(
        data.schema, data.classes, plain_forest(data, trees, leaf, jobs), avoid, kernel
    )


def plain_forest(data: Dataset, trees: int, leaf: int = JUDGE_LEAF, jobs: int = -1) -> Forest:
    # Its own seed, so that it shares no bootstrap sample with a forest that it checks.
    return grow(
        RandomForestClassifier(trees, min_samples_leaf=leaf, random_state=7919, n_jobs=jobs), data
    )
