"""The equations that patterns put on x: how far their solutions and multipliers can move."""

import math

import numpy as np
import scipy.linalg

from polygauge.certify.balls import TINY, enclose_times
from polygauge.certify.curvature import smallest_singular_value_of_rows
from polygauge.certify.evidence import Obstacle
from polygauge.certify.expansion import Ties
from polygauge.certify.rational_loss import Allowance
from polygauge.certify.rounding import SAFETY, norm_bound
from polygauge.gauges.block_pattern import BlockPattern
from polygauge.gauges.term import Term
from polygauge.inputs import Floats, Ints
from polygauge.linalg.elimination import MAX_ENTRIES, rank
from polygauge.linalg.joining import join
from polygauge.linalg.rows import Rows


class Reduction:
    """The pattern space ``{x : B x = 0}``, where B stacks the equalities of each term.

    Plain rows (x[i] = 0, x[i] = ±x[j]) give an exact basis U. Of the other rows, times U, an
    independent set M is kept, and the rest are proved to depend on it. The pattern space is then
    ``{space @ c : ties @ c = 0}``.
    """

    def __init__(
        self, terms: tuple[Term, ...], patterns: list[BlockPattern], size: int, allowance: Allowance
    ) -> None:
        self._selectors = [pattern._equalities for pattern in patterns]
        pairs = zip(self._selectors, terms, strict=True)
        parts = [selector if t.map is None else selector @ t.map for selector, t in pairs]
        self._rows = Rows.stack(parts or [Rows.empty(size)])
        self._joined = join(self._rows)
        self.space = whole = self._joined.space
        self.ties = Rows.empty(whole.dim)
        self._general = (~self._joined.is_plain).nonzero()[0]
        if len(self._general):
            reduced = self._rows.take(self._general) @ whole.rows(size)
            try:
                kept = self._keep_independent(reduced, allowance)
            except Obstacle:
                if not reduced.is_blurred:
                    raise
                # A row that cancels exactly must not be taken for an equation.
                allowance.spend(20 * len(reduced.data))
                reduced = reduced.sharpened()
                kept = self._keep_independent(reduced, allowance)
            self._general, self.ties = self._general[kept], reduced.take(kept)
        if len(self._general) and len(self._general) == len(self._touched):
            # As many independent equations as unknowns: these groups are exactly 0.
            self.space = whole.take(np.delete(np.arange(whole.dim), self._touched))
            self.ties = Rows.empty(self.space.dim)

    def _keep_independent(self, reduced: Rows, allowance: Allowance) -> Ints:
        kept = reduced.counts.nonzero()[0]
        if not len(kept):
            return kept
        # Scaling by powers of two takes out the units, and rounds nothing.
        squares = np.bincount(reduced.indices, reduced.magnitudes.data**2, reduced.width)
        self._touched = np.bincount(reduced.indices, minlength=reduced.width).nonzero()[0]
        self._column_scale = np.zeros(reduced.width)
        self._column_scale[self._touched] = _unit_scale(squares[self._touched])
        scaled = reduced @ Rows.picking(np.arange(reduced.width), reduced.width, self._column_scale)
        row_scale = _unit_scale(scaled.like(scaled.magnitudes.data**2).times(np.ones(scaled.width)))

        def bound(rows: Ints) -> float:
            self._row_scale = row_scale[rows]
            chosen = Rows.picking(rows, len(scaled), self._row_scale) @ scaled
            return smallest_singular_value_of_rows(chosen)

        self._smallest = bound(kept) if len(kept) <= len(self._touched) else 0.0
        if self._smallest > 0:
            return kept
        if len(kept) * len(self._touched) > MAX_ENTRIES:
            raise Obstacle("the pattern's equations are too many to sort out the dependent ones")
        dense = scaled.take(kept).sparse()[:, self._touched].toarray() * row_scale[kept, None]
        triangle, pivots = scipy.linalg.qr(dense.T, mode="r", pivoting=True, check_finite=False)
        chosen = np.sort(kept[pivots[: np.count_nonzero(abs(triangle.diagonal()) > 1e-10)]])
        self._smallest = bound(chosen) if len(chosen) else 0.0
        if not self._smallest > 0:
            raise Obstacle("the pattern's equations are too close to dependent")
        if len(chosen) < len(self._touched):
            allowance.spend(dense.size * (2 + 0.002 * len(chosen)))
            if rank(reduced.take(kept).exact_dense(self._touched)) > len(chosen):
                raise Obstacle("the pattern's equations are nearly, but not exactly, dependent")
        return chosen

    def ties_at(self, heights: Floats | None) -> Ties | None:
        """Return the ties, with a bound on a move from some heights that meets them exactly."""
        if not len(self.ties):
            return None
        if heights is None:
            return Ties(self.ties, self._column_scale, 0.0)
        values, errors = enclose_times(self.ties, heights, np.zeros(len(heights)))
        length = norm_bound(np.square(self._row_scale * (abs(values) + errors)).sum())
        return Ties(self.ties, self._column_scale, SAFETY * length / self._smallest)

    def absorb(self, known: Floats, radius: Floats, tied_radius: float = math.inf) -> list[Floats]:
        """Bound, term by term, a change of the duals within their faces that cancels a vector.

        The vector is orthogonal to the pattern space, and at most ``known + radius`` in magnitude.
        ``tied_radius`` is what an ``Enclosure`` knows of the second part.
        """
        rows, (whole, is_plain, roots) = self._rows, self._joined
        changes, residual = np.zeros(len(rows)), SAFETY * (known + radius)
        if len(self._general):
            first, second = (
                norm_bound(np.square(self._column_scale * whole.totals(part[whole.members])).sum())
                for part in (known, radius)
            )
            length = first + (tied_radius if tied_radius < second else second)
            changes[self._general] = SAFETY * length / self._smallest * self._row_scale
            residual = SAFETY * (residual + rows.magnitudes.transposed(changes)) + TINY
        # Along a spanning tree of a component, what remains passes through no row more than once;
        # or twice, where a cycle of odd sign holds the component at 0.
        plain = (is_plain & (rows.counts > 0)).nonzero()[0]
        firsts, totals = rows.indptr[plain], np.bincount(roots, residual, len(roots))
        changes[plain] = 2 * SAFETY * totals[roots[rows.indices[firsts]]] / abs(rows.data[firsts])
        pieces = np.split(changes + TINY, np.cumsum([len(s) for s in self._selectors])[:-1])
        pairs = zip(self._selectors, pieces, strict=False)
        return [SAFETY * selector.magnitudes.transposed(piece) for selector, piece in pairs]


def _unit_scale(squares: Floats) -> Floats:
    """Return powers of two near ``squares ** -0.5``."""
    return np.ldexp(1.0, -(np.frexp(squares + TINY)[1] // 2))
