"""The first table about a model's clusters."""

from typing import Any

import numpy as np

from birch._input.rows import Rows
from birch._summary.features import ClusterFeatures


def describe_clusters(model: Any, rows: Rows) -> Any:
    """A cluster that gets no rows has a size of 0, and NaN for the rest."""
    labels, width = model.predict(rows), model.means.shape[1]
    groups = ClusterFeatures._zeros(model.n_clusters, width, "spherical")
    for chunk in rows.chunks():
        own = labels[chunk.span]
        own = own if chunk.weights is None else np.where(chunk.weights > 0, own, -1)
        groups._add_rows(chunk.X, chunk.weights, own, rows.n_threads)
    sizes, shown = groups.weights.copy(), groups._shown_in(rows.metric)
    with np.errstate(invalid="ignore"):
        columns, shares = shown.to_dict(rows.names), sizes / rows.total_weight()
    del columns["weight"]
    for values in columns.values():
        values[sizes == 0] = np.nan
    return rows.like_source({"size": sizes, "share": shares} | columns)


def describe_fingerprints(model: Any, rows: Rows) -> Any:
    sizes, distances = np.zeros((2, model.n_clusters))
    for _, labels, own in model.place(rows, True):
        np.add.at(sizes, labels, 1)
        np.add.at(distances, labels, own)
    with np.errstate(invalid="ignore"):
        columns = {"size": sizes, "share": sizes / rows.n_rows, "similarity": 1 - distances / sizes}
    return rows.like_source(columns)
