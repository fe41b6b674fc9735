"""What a model remembers of its input's columns, and the check of later input against that."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from birch._input.rows import Rows

_MOST_NAMES_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Columns:
    """The messages are in the words that scikit-learn's users, and its checks, know."""

    count: int
    names: np.ndarray | None
    is_float32: bool

    @classmethod
    def of(cls, rows: Rows) -> Self:
        return cls(rows.n_features, rows.names, rows.is_float32)

    def check(self, other: Columns, owner: str) -> None:
        """Raise unless ``other`` has the same columns. Warn if only one of the two has names."""
        if self.names is not None and other.names is not None:
            check_names(self.names, other.names)
        elif self.names is not None:
            warnings.warn(
                f"X does not have valid feature names, but {owner} was fitted with feature names",
                stacklevel=2,
            )
        elif other.names is not None:
            warnings.warn(
                f"X has feature names, but {owner} was fitted without feature names", stacklevel=2
            )
        if other.count != self.count:
            raise ValueError(
                f"X has {other.count} features, but {owner} is expecting {self.count} features "
                "as input."
            )

    def joined(self, other: Columns, owner: str) -> Self:
        """Check the columns of further rows, and return those of all the rows together."""
        self.check(other, owner)
        return replace(self, is_float32=False) if self.is_float32 > other.is_float32 else self


def check_names(expected: np.ndarray, found: np.ndarray, preface: str = "") -> None:
    """Raise unless the names are the same, in the same order."""
    if np.array_equal(expected, found):
        return
    unseen = _listed("Feature names unseen at fit time", set(found) - set(expected))
    missing = _listed("Feature names seen at fit time, yet now missing", set(expected) - set(found))
    raise ValueError(
        f"{preface}The feature names should match those that were passed during fit.\n"
        + (unseen + missing or "Feature names must be in the same order as they were in fit.\n")
    )


def _listed(title: str, names: set[str]) -> str:
    shown = sorted(names)[:_MOST_NAMES_SHOWN] + ["..."] * (len(names) > _MOST_NAMES_SHOWN)
    return f"{title}:\n" + "".join(f"- {name}\n" for name in shown) if names else ""
