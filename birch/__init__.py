"""BIRCH clustering: summarise rows in a CF-tree in one scan, then cluster the summary."""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from birch._core import VECTOR_LEVEL
from birch._estimators import ESTIMATOR_MODULES as _ESTIMATORS
from birch._estimators import estimator_type as _estimator_type
from birch._summary.bits import BitFeatures
from birch._summary.features import ClusterFeatures
from birch._summary.nodes import Node
from birch._summary.tree import CFTree

if TYPE_CHECKING:
    from birch import dask as dask
    from birch import datasets as datasets
    from birch import plot as plot
    from birch._estimators.birch import Birch
    from birch._estimators.hdbscan import BirchHDBSCAN
    from birch._estimators.kmeans import BirchKMeans
    from birch._estimators.mixture import BirchGaussianMixture
    from birch._estimators.tanimoto import BirchTanimoto
    from birch._files import load, save

__version__ = "0.2.0.dev0"
__all__ = [
    "VECTOR_LEVEL",
    "Birch",
    "BirchGaussianMixture",
    "BirchHDBSCAN",
    "BirchKMeans",
    "BirchTanimoto",
    "BitFeatures",
    "CFTree",
    "ClusterFeatures",
    "Node",
    "get_include",
    "load",
    "save",
]

# These and the estimators load on first use, so that the tree alone imports only NumPy.
_FILE_FUNCTIONS = ("load", "save")
_LAZY_MODULES = ("dask", "datasets", "plot")

# Pickles name a class by its module. Those of format 1 name these, and find the classes here.
for _name in ("_tree", "_features", "_nodes", "_birch", "_kmeans", "_mixture"):
    sys.modules[f"{__name__}.{_name}"] = sys.modules[__name__]


def get_include() -> str:
    """Return the folder that holds ``birch.h``, for the include path of a C or Cython project."""
    return str(Path(__file__).parent / "include")


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return import_module(f"birch.{name}")
    if name in _ESTIMATORS:
        return globals().setdefault(name, _estimator_type(name))  # so it is looked for only once
    if name in _FILE_FUNCTIONS:
        return getattr(import_module("birch._files"), name)
    raise AttributeError(f"module 'birch' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
