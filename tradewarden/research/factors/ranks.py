"""Ranking each row of a grid, and what is measured with ranks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tradewarden.market.series import Floats

MAX_SYMBOLS = 2**16
_INDEX = MAX_SYMBOLS - 1
_LAST = np.finfo(np.float64).max / 2  # stands in for NaN, which must sort last


class Ranks(NamedTuple):
    """Ties share the mean of their ranks."""

    centred: Floats  # a rank less its row's mean rank; 0 where the value is unknown
    ties: NDArray[np.int32]  # how many share the rank; 0 where the value is unknown
    counts: NDArray[np.int64]  # of known values, by row


def rank_rows(grid: Floats) -> Ranks:
    """Values that agree to eleven digits are ties.

    The last 16 bits of each value are replaced by its column, so that one plain sort, which is
    several times quicker than an indirect one, also tells where each value came from.
    """
    rows, width = grid.shape
    unknown = np.isnan(grid)
    counts = width - np.count_nonzero(unknown, axis=1)
    values = np.fmin(grid, _LAST, order="C")
    values += 0.0  # minus zero becomes zero
    keys = values.view(np.int64)
    keys += MAX_SYMBOLS // 2
    keys &= ~_INDEX
    keys |= np.arange(width)
    values.sort(axis=1)
    cells = (keys & _INDEX) + np.arange(rows)[:, None] * width
    keys >>= 16

    places = np.arange(width) - (counts[:, None] - 1) / 2
    ties = (~unknown).astype(np.int32, order="C")
    repeats = (keys[:, 1:] == keys[:, :-1]) & (np.arange(1, width) < counts[:, None])
    if (tied := np.flatnonzero(repeats.any(axis=1))).size:
        starts = np.flatnonzero(np.insert(~repeats[tied], 0, True, axis=1))
        sizes = np.diff(starts, append=tied.size * width)
        means = places[tied].ravel()[starts] + (sizes - 1) / 2
        places[tied] = np.repeat(means, sizes).reshape(-1, width)
        ties.ravel()[cells[tied].ravel()] *= np.repeat(sizes, sizes).astype(np.int32)
    centred = np.empty(grid.shape)
    centred.ravel()[cells] = places
    np.copyto(centred, 0.0, where=unknown)
    return Ranks(centred, ties, counts)


def rank_correlation(x: Floats, x_ranks: Floats, y: Floats, y_ranks: Floats) -> Floats:
    """Spearman's, by row, over the columns known in both. NaN where one side does not vary."""
    x_ranks, y_ranks = _among(y, x, x_ranks), _among(x, y, y_ranks)
    with np.errstate(invalid="ignore"):
        return row_sums(x_ranks, y_ranks) / np.sqrt(
            row_sums(x_ranks, x_ranks) * row_sums(y_ranks, y_ranks)
        )


def row_sums(x: Floats, y: Floats) -> Floats:
    """Of the products."""
    sums: Floats = np.einsum("ij,ij->i", x, y)
    return sums


def _among(other: Floats, grid: Floats, ranks: Floats) -> Floats:
    """The ranks of `grid` without the columns that `other` lacks. Most rows have none."""
    lacking = np.isnan(other)
    if (rows := np.flatnonzero((lacking & ~np.isnan(grid)).any(axis=1))).size:
        ranks = ranks.copy()
        ranks[rows] = rank_rows(np.where(lacking[rows], np.nan, grid[rows])).centred
    return ranks
