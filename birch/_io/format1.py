"""The way from format 1, in which an estimator's state was the ``__dict__`` that 0.1.0 gave it."""

from typing import Any

import numpy as np

# A change in one of these parameters renumbered the clusters. The state holds their values as text.
_BIRCH = "n_clusters linkage max_diameter distance_threshold condense_to refine_passes"
_KMEANS = "n_clusters init n_init max_iter tol"
_MIXTURE = "n_components covariance_type tol reg_covar max_iter n_init"

# The key in format 2, the attribute in format 1, and the value where an estimator had none.
_CENTRES = (
    ("subclusters", "subclusters_", None),
    ("subcluster_labels", "subcluster_labels_", None),
    ("clusters", "clusters_", None),
    ("inertia", "inertia_", None),
    ("labels_by_subcluster", "_labels_by_subcluster", False),
    ("radius_factor", "_radius_factor", None),
    ("n_iter", "n_iter_", 0),
    ("linkage_features", "linkage_features_", None),
    ("linkage_matrix", "linkage_matrix_", None),
    ("clusterer", "clusterer_", None),
    ("gap_strength", None, None),
    ("row_inertia", None, None),
)
_GAUSSIANS = (
    ("subclusters", "subclusters_", None),
    ("covariance_type", "_fitted_type", None),
    ("weights", "weights_", None),
    ("means", "means_", None),
    ("covariances", "covariances_", None),
    ("precisions_cholesky", "precisions_cholesky_", None),
    ("lower_bounds", "lower_bounds_", None),
    ("converged", "converged_", None),
)
_NOW_DERIVED = (
    "n_features_in_ cluster_centers_ n_clusters_ subcluster_centers_ precisions_ lower_bound_ "
    "n_iter_"
)


def _numbering(centres: np.ndarray | None, holds: bool) -> dict[str, Any] | None:
    if centres is None:
        return None
    k = len(centres)
    known = {"means": centres, "homes": {"centres": centres, "radii": np.zeros(k)}, "owners": None}
    return known | {"holds": holds, "ids": np.arange(k), "next_id": k}


def upgrade_estimator(attributes: dict[str, Any]) -> dict[str, Any]:
    """Take out what was fitted. The rest are settings."""
    rest: dict[Any, Any] = {"refine_passes": "auto", "half_life": None} | attributes
    if "n_components" not in rest:
        rest["metric"] = "euclidean"
    if "tree_" not in rest:
        return {"birch_format": 2, "settings": rest, "fit": None}
    is_mixture, has_model = "n_components" in rest, "subclusters_" in rest
    numbered_by = _MIXTURE if is_mixture else _BIRCH if "linkage" in rest else _KMEANS
    described = " ".join(str(rest[name]) for name in numbered_by.split())
    numbered_centres = rest.pop("_numbered_centres", None)
    table = _GAUSSIANS if is_mixture else _CENTRES
    model = {key: rest.pop(name, default) for key, name, default in table}
    fit = {
        "tree": rest.pop("tree_"),
        "feature_names": rest.pop("feature_names_in_", None),
        "is_float32": rest.pop("_is_float32"),
        "labels": rest.pop("labels_", None),
        "numbering": _numbering(numbered_centres, rest.pop("_numbered_under", None) == described),
        "anchor": None,
        "n_columns": None,
        "model": model if has_model else None,
    }
    for name in _NOW_DERIVED.split():
        rest.pop(name, None)
    return {"birch_format": 2, "settings": rest, "fit": fit}
