"""Reading XGBoost's trees from its JSON form, without importing it."""

import json
import math
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nextbest.arrays import Floats
from nextbest.risk.importers.source_trees import (
    NotCompilableError,
    SourceTrees,
    Tree,
    as_float32,
    as_float64,
    scored_classes,
)

_TOLERANCE = 1e-5  # XGBoost adds up its leaves in float32.


def read_trees(booster: Any, sample: Any) -> SourceTrees:
    learner = _learner(booster)
    objective, model = learner["objective"]["name"], _tree_model(learner)
    if objective not in ("binary:logistic", "multi:softprob", "multi:softmax"):
        raise NotCompilableError(f"its objective is {objective}")
    if model is None or model["trees"][0]["tree_param"]["size_leaf_vector"] not in "01":
        raise NotCompilableError("it is linear, or its leaves are vectors")
    count = len(model["trees"])
    if "best_iteration" in learner["attributes"]:  # It stopped early, and predicts from there.
        count = model["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]
    weights = learner["gradient_booster"].get("weight_drop", model.get("weight_drop", [1] * count))

    base_scores = np.float32(json.loads(learner["learner_model_param"]["base_score"])).astype(float)
    classes = list(range(booster.n_classes_))
    if objective == "binary:logistic":
        base_scores, classes = np.log(base_scores / (1 - base_scores)), scored_classes(2)
    trees = [Tree.constant(score) for score in np.broadcast_to(base_scores, len(classes))]
    trees += map(_tree, model["trees"][:count], weights)
    tree_class = classes + [classes[group] for group in model["tree_info"][:count]]

    # What a sparse matrix does not store is missing to XGBoost, not zero.
    missing_markers = [0.0] * issparse(sample)
    if booster.missing is not None and not math.isnan(booster.missing):
        missing_markers.append(float(np.float32(booster.missing)))
    convert_input = _sparse_as_float32 if issparse(sample) else as_float32
    return SourceTrees(trees, tree_class, convert_input, missing_markers, _TOLERANCE)


def pandas_categories(booster: Any) -> dict[int, list[Any]]:
    """By position, the categories of each input that had the pandas type `category`."""
    learner = _learner(booster)
    kinds = learner.get("feature_types", [])
    stored = (_tree_model(learner) or {}).get("cats", {}).get("enc")
    return {i: _categories(stored[i]) for i, kind in enumerate(kinds) if kind == "c" and stored}


def _categories(stored: dict[str, Any]) -> list[Any]:
    if "offsets" not in stored:
        return list(stored["values"])
    text = np.array(stored["values"], np.int8).tobytes()
    return [text[start:end].decode(errors="replace") for start, end in pairwise(stored["offsets"])]


def _learner(booster: Any) -> Any:
    return json.loads(booster.get_booster().save_raw("json"))["learner"]


def _tree_model(learner: Any) -> Any:
    model = learner["gradient_booster"].get("gbtree", learner["gradient_booster"])["model"]
    return model if model.get("trees") else None


def _tree(tree: dict[str, Any], weight: float) -> Tree:
    conditions = np.array(tree["split_conditions"], np.float32)  # A leaf keeps its value here.
    subsets = zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    )
    return Tree(
        np.array(tree["left_children"]),
        np.array(tree["right_children"]),
        np.array(tree["split_indices"]),
        np.nextafter(conditions, np.float32(-np.inf)).astype(float),  # XGBoost tests <, not <=.
        np.array(tree["default_left"], np.bool_),
        weight * conditions.astype(float)[:, None],
        {
            node: partial(np.isin, test_elements=tree["categories"][at : at + size], invert=True)
            for node, at, size in subsets
        },
    )


def _sparse_as_float32(table: Any) -> Floats:
    """Round to float32, but keep a tiny stored number nonzero, since zero would mean missing."""
    rounded = as_float32(table)
    return np.where(rounded == 0, np.sign(as_float64(table)) * 1e-300, rounded)
