"""All the rows of a fit, wherever they lie, behind one way to read them."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from tqdm.auto import tqdm

from birch._input.batches import is_one_shot, is_sequence, open_batches
from birch._input.columns import Columns
from birch._input.rows import Chunk, Rows

# Reads parts of the rows in order. The number tells it from the jobs that read the other parts.
type Job[Result] = Callable[[Iterable[Rows], int], Result]


class Outlook(NamedTuple):
    """What is known of the rows when their tree is made."""

    n_features: int
    may_reread: bool = False
    whole: Rows | None = None  # if no more are to come
    is_thin: bool = False

    def total_weight(self) -> float:
        return math.inf if self.whole is None else self.whole.total_weight()


class Source(Protocol):
    metric: str  # of the rows that it hands to a job

    @property
    def columns(self) -> Columns:
        """Known once the rows have been read."""

    @property
    def is_cheap_to_reread(self) -> bool:
        """Whether the rows may be read again without the user's asking."""

    @property
    def is_one_shot(self) -> bool:
        """Whether they cannot be read again at all."""

    def read[Result](
        self, job: Job[Result], combine: Callable[..., Result], purpose: str
    ) -> Result:
        """Do a job on all the rows. If several jobs share them, `combine` joins their results."""


def with_progress(
    parts: Iterable[Rows], purpose: str | None, n_rows: int | None = None
) -> Iterator[Rows]:
    """Pass the parts on for one reading, under a progress bar if there is a purpose to show."""
    return _under_bar(parts, purpose, n_rows) if purpose else _heard_by(parts)


def _under_bar(parts: Iterable[Rows], purpose: str, n_rows: int | None) -> Iterator[Rows]:
    with tqdm(desc=purpose, total=n_rows, unit=" rows", unit_scale=True) as bar:
        yield from _heard_by(parts, lambda chunk: bar.update(chunk.X.shape[0]))


def _heard_by(parts: Iterable[Rows], *listeners: Callable[[Chunk], Any]) -> Iterator[Rows]:
    """The listeners of an earlier reading are dropped."""
    for rows in parts:
        rows.listeners = list(listeners)
        yield rows


class ArraySource:
    """One array or frame, in memory or on disk."""

    is_cheap_to_reread, is_one_shot, metric = True, False, "euclidean"

    def __init__(self, rows: Rows, verbose: bool) -> None:
        self.rows, self.verbose, self.columns = rows, verbose, Columns.of(rows)

    def read[Result](self, job: Job[Result], combine: Any, purpose: str) -> Result:
        self.rows.metric = self.metric
        return job(self._parts(purpose), 0)

    def apply[Result](self, job: Callable[[Rows], Result], purpose: str | None) -> Result:
        [result] = map(job, self._parts(purpose))
        return result

    def _parts(self, purpose: str | None) -> Iterator[Rows]:
        return with_progress([self.rows], purpose if self.verbose else None, self.rows.n_rows)


class BatchSource:
    """A stream of batches, which must agree on their columns and, if read again, on their size."""

    columns: Columns
    metric = "euclidean"

    def __init__(
        self, batches: Any, owner: str, n_threads: int, verbose: bool, takes_sparse: bool
    ) -> None:
        self.takes_sparse = takes_sparse
        self.batches, self.owner, self.n_threads, self.verbose = batches, owner, n_threads, verbose
        self.is_cheap_to_reread, self.is_one_shot = is_sequence(batches), is_one_shot(batches)
        self.n_rows: int | None = None

    def read[Result](self, job: Job[Result], combine: Any, purpose: str) -> Result:
        return job(with_progress(self._checked(), purpose if self.verbose else None), 0)

    def _checked(self) -> Iterator[Rows]:
        n_rows = 0
        for rows in open_batches(self.batches, self.n_threads):
            if not self.takes_sparse:
                rows.refuse_sparse(self.owner)
            if n_rows == 0 and self.n_rows is None:
                self.columns = Columns.of(rows)
            self.columns = self.columns.joined(Columns.of(rows), self.owner)
            rows.metric, n_rows = self.metric, n_rows + rows.n_rows
            yield rows
        if self.n_rows not in (None, n_rows):
            raise ValueError(f"The batches held {self.n_rows} rows at first, but {n_rows} now.")
        self.n_rows = n_rows
