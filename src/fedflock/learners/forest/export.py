"""A forest as an ONNX graph from feature vectors to calibrated probabilities."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fedflock.features.runtime import FEATURES, OUTPUT
from fedflock.learners.forest.trees import MAX_DEPTH, SMOOTHING, Trees


def export_trees(trees: Trees, width: int, temperature: float) -> onnx.ModelProto:
    count, classes = trees.votes.shape
    tree = np.zeros(count, int)
    tree[trees.roots] = np.arange(len(trees.roots))
    branches = np.flatnonzero(trees.children[:, 0] != np.arange(count))
    for _ in range(MAX_DEPTH):
        tree[trees.children[branches]] = tree[branches, None]
    # The operator wants each tree's nodes together, root first.
    order = np.argsort(tree, kind="stable")
    ids = np.argsort(order) - np.searchsorted(tree[order], tree)
    low, high, gap = trees.children[order].T
    is_leaf = low == order
    leaves = order[is_leaf].repeat(classes)
    ensemble = helper.make_node(
        "TreeEnsembleRegressor",
        [FEATURES],
        ["votes"],
        domain="ai.onnx.ml",
        n_targets=classes,
        nodes_treeids=tree[order].tolist(),
        nodes_nodeids=ids[order].tolist(),
        nodes_featureids=trees.features[order].tolist(),
        nodes_values=trees.thresholds[order].tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_truenodeids=np.where(is_leaf, 0, ids[low]).tolist(),
        nodes_falsenodeids=np.where(is_leaf, 0, ids[high]).tolist(),
        nodes_missing_value_tracks_true=(gap == low).astype(int).tolist(),
        target_treeids=tree[leaves].tolist(),
        target_nodeids=ids[leaves].tolist(),
        target_ids=(np.arange(len(leaves)) % classes).tolist(),
        target_weights=trees.votes[order[is_leaf]].ravel().tolist(),
    )
    nodes = [
        ensemble,
        helper.make_node("Add", ["votes", "smoothing"], ["smoothed"]),
        helper.make_node("Log", ["smoothed"], ["logarithms"]),
        helper.make_node("Div", ["logarithms", "temperature"], ["logits"]),
        helper.make_node("Softmax", ["logits"], [OUTPUT], axis=1),
    ]
    constants = {"smoothing": SMOOTHING, "temperature": temperature}
    graph = helper.make_graph(
        nodes,
        "forest",
        [helper.make_tensor_value_info(FEATURES, TensorProto.FLOAT, ["samples", width])],
        [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["samples", classes])],
        [numpy_helper.from_array(np.array(v, np.float32), name) for name, v in constants.items()],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)
