"""What a saved estimator holds, key by key. See docs/file-format.md.

The keys are spelled out here and nowhere else, so the classes may change as they like. A state is
made of dicts, plain values, arrays, features and a tree. Pickles hold it as it is.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from birch._cluster.centres import Centres, Hierarchy, TreeCentres
from birch._cluster.density.method import DensityClustering
from birch._cluster.density.model import Density, Whereabouts
from birch._cluster.fingerprints.method import Similarity
from birch._cluster.fingerprints.model import Fingerprints
from birch._cluster.fit import Fit, Method
from birch._cluster.mixture.gaussians import Gaussians
from birch._cluster.mixture.method import ExpectationMaximisation
from birch._cluster.mixture.model import Mixture
from birch._cluster.numbering import Homes, Numbering, numbered
from birch._cluster.updates.anchors import Anchor, start_of
from birch._core.bindings.py_density import BRANCH, FATE
from birch._core.bindings.py_linkage import is_dendrogram
from birch._input.columns import Columns
from birch._io import format1
from birch._summary.state import FORMAT_VERSION, check_version
from birch._summary.tree import CFTree

State = dict[str, Any]


def export_estimator(settings: State, fit: Fit[Any] | None, method: Method) -> State:
    """`settings` are the parameters, and whatever scikit-learn or a subclass keeps beside them."""
    state = None if fit is None else _export_fit(fit, method)
    return {"birch_format": FORMAT_VERSION, "settings": settings, "fit": state}


def upgrade_estimator(state: State) -> State:
    """Return the state of an estimator of any format so far in the present one."""
    if "birch_format" not in state:
        return format1.upgrade_estimator(state)
    check_version(state["birch_format"])
    return state


def _export_fit(fit: Fit[Any], method: Method) -> State:
    anchor = fit.anchor if fit.anchor and fit.anchor.method == repr(method) else None
    model = fit.model if fit.is_current else None
    return {
        "tree": fit.tree,
        "feature_names": fit.columns.names,
        "n_columns": fit.columns.count,
        "is_float32": fit.columns.is_float32,
        "labels": fit.labels,
        "numbering": fit.numbering and _export_numbering(fit.numbering, method),
        "anchor": anchor and _export_anchor(anchor, model),
        "model": model and _export_model(model),
    }


def restore_fit(state: Mapping[str, Any], method: Method) -> Fit[Any]:
    tree, names, model = (state[key] for key in ("tree", "feature_names", "model"))
    if not isinstance(tree, CFTree):
        raise ValueError("the model has no tree.")
    d, width = state["n_columns"] or tree.n_features, tree._on_points().n_features
    are_bits = tree.metric == "tanimoto"
    if are_bits != isinstance(method, Similarity) or tree.n_features not in (d, 8 * d * are_bits):
        raise ValueError("the model's tree is not of its kind.")
    _require_shapes((names, (d,)), may_be_none=True)
    if model is not None:
        model = _restore_model(model, tree, method)
    numbering = state["numbering"] and _restore_numbering(state["numbering"], method, width)
    if numbering is None and not isinstance(model, TreeCentres | Fingerprints | None):
        numbering = numbered(model, "", None, 0)[1]
    columns = Columns(d, names, bool(state["is_float32"]))
    anchor = state["anchor"] and _restore_anchor(state["anchor"], model, tree, method)
    return Fit(tree, columns, model, state["labels"], numbering, anchor)


def _export_anchor(anchor: Anchor, model: Any) -> State:
    start = anchor.start
    if isinstance(start, Gaussians):
        start = _export_gaussians(start)
    elif not isinstance(start, np.ndarray):  # a map, which is often the model's own
        is_own = model is not None and start_of(model).subclusters is start.subclusters
        start = None if is_own else _export_model(start)
    return {
        "start": start,
        "clusters": anchor.clusters,
        "n_rows": anchor.n_rows,
        "rival": anchor.rival and _export_model(anchor.rival),
        "n_rivals": anchor.n_rivals,
    }


def _restore_anchor(state: Mapping[str, Any], model: Any, tree: CFTree, method: Method) -> Anchor:
    start, clusters, width = state["start"], state["clusters"], tree._on_points().n_features
    if isinstance(method, Similarity):
        _require_shapes((start, (min(len(start), tree.n_subclusters),)))
        _require_labels(start)
    else:
        if isinstance(method, ExpectationMaximisation):
            start = _restore_gaussians(start, width)
        elif not isinstance(start, np.ndarray):
            start = start_of(model) if start is None else _restore_model(start, tree, method)
        shape = len(clusters), width
        _require_shapes((clusters.means, shape), (getattr(start, "means", start), shape))
    rival = state["rival"] and _restore_model(state["rival"], tree, method)
    n_rows, n_rivals = float(state["n_rows"]), int(state["n_rivals"])
    return Anchor(repr(method), start, clusters, n_rows, rival, n_rivals)


def _export_numbering(numbering: Numbering, method: Method) -> State:
    return {
        "holds": numbering.method == repr(method),
        "means": numbering.means,
        "homes": numbering.homes and numbering.homes._asdict(),
        "owners": numbering.owners,
        "ids": numbering.ids,
        "next_id": numbering.next_id,
    }


def _restore_numbering(state: Mapping[str, Any], method: Method, width: int) -> Numbering:
    means, owners, ids = state["means"], state["owners"], state["ids"]
    homes = Homes(**state["homes"]) if owners is None else None
    _require_shapes((means, (len(means), width)))
    if homes is not None:
        _require_shapes(
            (homes.centres, means.shape), (homes.radii, ids.shape), (ids, (len(means),))
        )
    else:
        _require_shapes((owners, (len(means),)), (ids, (owners.max() + 1,)))
    described = repr(method) if state["holds"] else ""
    return Numbering(described, means, homes, owners, ids, int(state["next_id"]))


def _export_model(model: Any) -> State:
    if isinstance(model, TreeCentres):
        return {"subclusters": None, "row_inertia": model.row_inertia}
    if isinstance(model, Fingerprints):
        return {"subcluster_labels": model.merged}
    if isinstance(model, Density):
        return _export_density(model)
    return _export_mixture(model) if isinstance(model, Mixture) else _export_centres(model)


def _restore_model(state: Mapping[str, Any], tree: CFTree, method: Method) -> Any:
    if isinstance(method, Similarity):
        _require_shapes((state["subcluster_labels"], (tree.n_subclusters,)), may_be_none=True)
        if state["subcluster_labels"] is not None:
            _require_labels(state["subcluster_labels"])
        return Fingerprints(tree, tree._handle.revision, state["subcluster_labels"])
    if state["subclusters"] is None and tree._is_numbered:
        return TreeCentres(tree, tree._handle.revision, state["row_inertia"])
    width = tree._on_points().n_features
    _require_shapes((state["subclusters"].means, (len(state["subclusters"]), width)))
    if isinstance(method, DensityClustering):
        return _restore_density(state, tree.metric)
    if isinstance(method, ExpectationMaximisation):
        return _restore_mixture(state, width)
    return _restore_centres(state, width, tree.metric)


def _export_centres(model: Centres) -> State:
    return {
        "subclusters": model.subclusters,
        "subcluster_labels": model.subcluster_labels,
        "clusters": None if model.clusters is model.subclusters else model.clusters,
        "inertia": model.inertia,
        "row_inertia": model.row_inertia,
        "labels_by_subcluster": model.labels_by_subcluster,
        "radius_factor": model.radius_factor,
        "n_iter": model.n_iter,
        "linkage_features": model.hierarchy.features,
        "linkage_matrix": model.hierarchy.merges,
        "clusterer": model.hierarchy.clusterer,
        "gap_strength": model.hierarchy.gap_strength,
        "has_centres": model.has_centres,
        "guide": model.guide and _export_centres(replace(model.guide, hierarchy=Hierarchy())),
    }


def _restore_centres(state: Mapping[str, Any], d: int, metric: str) -> Centres:
    guide = state.get("guide")  # format 1 has neither this nor has_centres
    model = Centres(
        metric=metric,
        has_centres=state.get("has_centres", True),
        row_inertia=state["row_inertia"],
        subclusters=state["subclusters"],
        subcluster_labels=state["subcluster_labels"],
        clusters=state["subclusters" if state["clusters"] is None else "clusters"],
        inertia=state["inertia"],
        labels_by_subcluster=state["labels_by_subcluster"],
        radius_factor=state["radius_factor"],
        n_iter=state["n_iter"],
        hierarchy=Hierarchy(
            features=state["linkage_features"],
            known_merges=state["linkage_matrix"],
            clusterer=state["clusterer"],
            gap_strength=state["gap_strength"],
        ),
    )
    _require_shapes(
        (model.clusters.means, (len(model.clusters), d)),
        (model.subcluster_labels, (len(model.subclusters),)),
    )
    _require_labels(model.subcluster_labels)
    if guide is None:
        return model
    guide = replace(_restore_centres(guide, d, metric), hierarchy=model.hierarchy)
    _require_shapes(
        (guide.means, model.means.shape), (guide.subclusters.means, (len(guide.subclusters), d))
    )
    return replace(model, guide=guide)


def _export_mixture(model: Mixture) -> State:
    return _export_gaussians(model.gaussians) | {
        "subclusters": model.subclusters,
        "lower_bounds": model.bounds,
        "converged": model.has_converged,
    }


def _restore_mixture(state: Mapping[str, Any], d: int) -> Mixture:
    gaussians = _restore_gaussians(state, d)
    return Mixture(state["subclusters"], gaussians, state["lower_bounds"], state["converged"])


def _export_gaussians(gaussians: Gaussians) -> State:
    return {
        "covariance_type": gaussians.kind,
        "weights": gaussians.weights,
        "means": gaussians.means,
        "covariances": gaussians.covariances,
        "precisions_cholesky": gaussians.factors,
    }


def _restore_gaussians(state: Mapping[str, Any], d: int) -> Gaussians:
    gaussians = Gaussians(
        kind=state["covariance_type"],
        weights=state["weights"],
        means=state["means"],
        covariances=state["covariances"],
        factors=state["precisions_cholesky"],
    )
    k = len(gaussians.weights)
    spread = {"spherical": (k,), "diag": (k, d), "tied": (d, d), "full": (k, d, d)}[gaussians.kind]
    _require_shapes(
        (gaussians.weights, (k,)),
        (gaussians.means, (k, d)),
        (gaussians.covariances, spread),
        (gaussians.factors, spread),
    )
    return gaussians


def _export_density(model: Density) -> State:
    return {
        "subclusters": model.linked,
        "latest": model.latest,
        "linkage_matrix": model.merges,
        "fates": {name: model.fates[name].copy() for name in FATE.names or ()},
        "branches": {name: model.branches[name].copy() for name in BRANCH.names or ()},
        "min_cluster_size": model.min_cluster_size,
        "labelled_rows": model.labelled_rows and model.labelled_rows._asdict(),
    }


def _restore_density(state: Mapping[str, Any], metric: str) -> Density:
    fates, branches = (
        np.asarray(np.rec.fromarrays([state[key][name] for name in kind.names or ()], kind))
        for key, kind in (("fates", FATE), ("branches", BRANCH))
    )
    n, merges, rows = len(state["subclusters"]), state["linkage_matrix"], state["labelled_rows"]
    _require_shapes((fates, (n,)), (merges, (n - 1, 4)))
    _require_labels(fates["label"])
    _require_labels(branches["label"])
    if not is_dendrogram(merges):
        raise ValueError("the model's linkage is not one.")
    linked, latest, size = state["subclusters"], state["latest"], state["min_cluster_size"]
    if latest is not None:
        _require_shapes((latest.means, (len(latest), linked.n_features)))
    places = rows and Whereabouts(**rows)
    return Density(linked, merges, fates, branches, size, metric, places, latest)


def _require_labels(labels: np.ndarray) -> None:
    if labels.dtype.kind != "i" or np.any((labels < -1) | (labels >= len(labels))):
        raise ValueError("the model's labels are out of range.")


def _require_shapes(*pairs: tuple[Any, tuple[int, ...]], may_be_none: bool = False) -> None:
    for array, shape in pairs:
        if not (array is None and may_be_none) and getattr(array, "shape", None) != shape:
            raise ValueError("the sizes of the model's attributes do not fit together.")
