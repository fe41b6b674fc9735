"""Cells of any type as floats. A missing cell becomes NaN, and what is no number is refused."""

from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from numbers import Complex, Real
from reprlib import repr as short_repr
from typing import Any

import numpy as np

NUMBER_KINDS = "biuf"
_TEXT = (str, bytes, bytearray, memoryview)
_TIMES = (date, time, timedelta, np.datetime64, np.timedelta64)
TEXT_OR_TIME_ADVICE = (
    "Drop or encode text and times, or convert them to numbers in a unit of your choice."
)


class BadCell(Exception):
    """A cell that is no number. Each caller adds its own offset, and the last words the error."""

    def __init__(self, what: str, advice: str, error: type[Exception] = ValueError) -> None:
        self.what, self.advice, self.error = what, advice, error
        self.row = self.column = 0

    def moved(self, rows: int = 0, columns: int = 0) -> BadCell:
        self.row += rows
        self.column += columns
        return self

    def worded(self, name: str, place: str) -> Exception:
        return self.error(f"{name} contains {self.what} at {place}. {self.advice}")


def _length_of(cell: Any) -> int | None:
    """Return the length of a row or a vector, and None for anything else."""
    if isinstance(cell, (*_TEXT, Mapping, Set)):
        return None
    try:
        return len(cell)
    except TypeError:
        return None


def cell_shape(cells: Iterable[Any]) -> tuple[int, ...]:
    """Return (width,) if the first cell that is not missing is a vector, and otherwise ()."""
    width = _length_of(next((cell for cell in cells if not _is_missing(cell)), None))
    return (width,) if width else ()


def as_floats(values: Any) -> np.ndarray:
    """Return C-ordered floats of the narrowest type that holds an array's values."""
    if type(values) is not np.ndarray:
        values = np.asanyarray(values)
        if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in NUMBER_KINDS + "O":
            values = np.where(np.ma.getmaskarray(values), np.float32(np.nan), values.data)
        values = np.asarray(values)
    if values.dtype in (np.float32, np.float64) and values.flags.carray:
        return values
    if values.dtype.kind not in NUMBER_KINDS:
        return _objects_as_floats(values)
    dtype = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
    with np.errstate(over="ignore"):
        return np.require(values, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def list_as_floats(cells: Any) -> np.ndarray:
    """Convert a flat sequence, in which NumPy alone would make text of all beside one text."""
    return _objects_as_floats(cells if type(cells) is np.ndarray else np.fromiter(cells, object))


def rows_as_floats(rows: Any, width: int) -> np.ndarray:
    """Convert a sequence of rows, each of which must have ``width`` cells."""
    if any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, rows))):
        rows = [row.tolist() if isinstance(row, np.ma.MaskedArray) else row for row in rows]
    with suppress(ValueError, TypeError):  # the cause is found below
        array = np.array(list(rows))
        if array.dtype.kind in NUMBER_KINDS and array.shape == (len(rows), width):
            return as_floats(array)
    rows = [[None] * width if _is_missing(row) else row for row in rows]
    for index, row in enumerate(rows):
        if (length := _length_of(row)) != width:
            what = short_repr(row) if length is None else f"a row of length {length}"
            raise BadCell(what, f"Every row must have length {width}.").moved(index)
    return _objects_as_floats(np.fromiter(chain.from_iterable(rows), object).reshape(-1, width))


def _is_missing(cell: Any) -> bool:
    # By name, so that pandas need not be imported.
    is_marker = type(cell).__name__ in ("NoneType", "NAType", "MaskedConstant")
    return is_marker or (isinstance(cell, float) and cell != cell)


def _objects_as_floats(cells: np.ndarray) -> np.ndarray:
    if cells.dtype.kind == "O" and all(map(_is_number_type, set(map(type, cells.flat)))):
        with suppress(OverflowError, ValueError):  # the cause is found below
            return cells.astype(np.float64, order="C")
    floats = np.empty(cells.size)
    for index, cell in enumerate(cells.flat):
        try:
            floats[index] = _as_float(cell)
        except BadCell as bad:
            raise bad.moved(*divmod(index, cells.size // len(cells))) from None
    return floats.reshape(cells.shape)


def _is_number_type(kind: type) -> bool:
    # NumPy counts its time spans among the integers.
    return issubclass(kind, Real | Decimal | np.bool_) and kind is not np.timedelta64


def _as_float(cell: Any) -> float:
    if isinstance(cell, np.ndarray) and cell.ndim == 0:
        cell = cell[()]
    if _is_missing(cell):
        return np.nan
    if isinstance(cell, _TEXT):
        plain = cell.item() if isinstance(cell, np.generic) else cell
        raise BadCell(f"the text {short_repr(plain)}", TEXT_OR_TIME_ADVICE)
    if isinstance(cell, _TIMES):
        raise BadCell(f"the time {cell}", TEXT_OR_TIME_ADVICE)
    if isinstance(cell, Complex) and not isinstance(cell, Real):
        raise BadCell(str(cell), "Complex data not supported.")
    if _length_of(cell) is not None:
        raise BadCell(f"the sequence {short_repr(cell)}", "A single number belongs there.")
    try:
        return float(cell)
    except (OverflowError, ValueError) as error:
        raise BadCell(short_repr(cell), f"It has no value in float64: {error}.") from None
    except TypeError as error:  # scikit-learn's checks expect this type, and float's own words
        raise BadCell(short_repr(cell), f"{error}.", TypeError) from None
