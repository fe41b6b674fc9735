"""What all the pictures need of a model."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb
from sklearn.pipeline import Pipeline

from birch._summary.tree import CFTree

GREY = (0.6, 0.6, 0.6)


def last_step(model: Any) -> Any:
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def tree_of(model: Any) -> CFTree:
    model = last_step(model)
    if not hasattr(model, "_clustered") and not isinstance(model, CFTree):
        raise TypeError(f"Expected a CFTree or one of birch's models, not {type(model).__name__}.")
    return model if isinstance(model, CFTree) else model._clustered().tree


def fitted(model: Any, attribute: str) -> Any:
    tree_of(model)  # raises NotFittedError if need be
    if not hasattr(model := last_step(model), attribute):
        raise TypeError(f"This plot cannot show a {type(model).__name__}.")
    return getattr(model, attribute)


def axes(ax: Axes | None) -> Axes:
    return ax or plt.subplots(layout="constrained")[1]


def colours(labels: Any) -> np.ndarray:
    """Return the RGB colour that the plots give each label. Noise is grey."""
    labels = np.asarray(labels)
    hues = (0.58 + labels * 0.618034) % 1  # the golden ratio keeps any number of them well apart
    shades = hsv_to_rgb(np.column_stack([hues, np.full(len(hues), 0.8), 0.8 - labels % 3 * 0.1]))
    return np.where(labels[:, None] < 0, GREY, shades)
