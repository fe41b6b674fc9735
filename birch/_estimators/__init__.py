"""scikit-learn's interface to the fitted models."""

from importlib import import_module
from typing import Any

# Imported when needed, so that a tree is built, saved and loaded with NumPy alone.
ESTIMATOR_MODULES = {
    "Birch": "birch",
    "BirchGaussianMixture": "mixture",
    "BirchHDBSCAN": "hdbscan",
    "BirchKMeans": "kmeans",
    "BirchTanimoto": "tanimoto",
}


def estimator_type(name: str) -> Any:
    return getattr(import_module(f"{__name__}.{ESTIMATOR_MODULES[name]}"), name)
