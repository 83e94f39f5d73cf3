"""The coordinates in which a GLM node is fitted.

Its continuous parents are centred, scaled and, if necessary, decorrelated, so that the information
matrix loses no precision to an offset, a unit, or nearly collinear parents.
"""

from contextlib import suppress
from math import sqrt
from typing import NamedTuple

import numpy as np

from fastbn._native.cholesky import compute_column_scaling, factor_products, invert_factor
from fastbn.arrays import Floats, Mask
from fastbn.nodes.gaussian.posterior import compute_r_factor
from fastbn.nodes.glm.design import Design
from fastbn.statistics.moments import MomentArray

MIN_PIVOT = 1e-4
"""A squared pivot below this fraction of its column's sum of squares requires another basis."""
MIN_LAPACK_SIZE = 48


class Basis(NamedTuple):
    """The kernel's columns are (parents - centre) @ whitening.

    `is_independent` always marks the continuous parents that earlier ones do not determine. The
    other parents are only scaled.
    """

    centre: Floats
    whitening: Floats
    """Upper triangular."""

    @classmethod
    def from_moments(cls, moments: MomentArray, is_independent: Mask) -> Basis:
        """Return the basis for the parents' moments, whose last column is ignored."""
        multiplier = 1 / sqrt(float(moments.weight[0]) or 1.0)
        factor = moments.factor[0, :-1, :-1]
        whitening, min_pivot = compute_column_scaling(factor, multiplier)
        if (min_pivot**2 < MIN_PIVOT or not is_all_true(is_independent)) and is_independent.any():
            r_factor = factor * multiplier @ whitening
            if not is_independent.all():
                r_factor = compute_r_factor(r_factor[:, is_independent])
            if np.abs(r_factor.diagonal()).min() ** 2 < MIN_PIVOT:
                block = np.ix_(is_independent, is_independent)
                whitening[block] @= np.triu(np.linalg.inv(r_factor))
        return cls(moments.mean[0, :-1], whitening)

    def build_term_matrix(self, design: Design) -> Floats:
        """Return the matrix that converts coefficients in this basis to the parents' units."""
        matrix = np.eye(len(design.terms))
        indices = design.continuous_term_indices
        matrix[indices[:, None], indices] = self.whitening
        matrix[0, indices] = -self.centre @ self.whitening
        return matrix

    def improve_conditioning(
        self, design: Design, products: Floats, is_independent: Mask
    ) -> tuple[Basis, Floats] | None:
        """Return a better basis and the matrix that converts coefficients to it, or else None.

        `products` are the weighted products of the terms. Rows lose their weight as the fit comes
        to predict them, so an outlier that set the centre and the scale can leave the other rows
        nearly constant.
        """
        indices = np.append(0, design.continuous_term_indices[is_independent])
        products = products[indices[:, None], indices] / products[0, 0]
        r_factor, has_pivot = compute_cholesky(products)
        is_stable = r_factor.diagonal() ** 2 >= MIN_PIVOT * np.maximum(products.diagonal(), 1)
        if is_stable.all() or not has_pivot.all():
            return None
        centre, whitening = self.centre.copy(), self.whitening.copy()
        block = np.ix_(is_independent, is_independent)
        previous = whitening[block]
        centre[is_independent] += np.linalg.solve(previous.T, r_factor[0, 1:])
        whitening[block] = previous @ np.triu(np.linalg.inv(r_factor[1:, 1:]))
        # The shift of the centre was rounded.
        r_factor[0, 1:] = (centre - self.centre)[is_independent] @ previous
        conversion = np.eye(len(design.terms))
        conversion[indices[:, None], indices] = r_factor
        return Basis(centre, whitening), conversion


def is_all_true(mask: Mask) -> bool:
    """Return `mask.all()`, without the fixed cost of a reduction."""
    return 0 not in mask.tobytes()


def invert_r_factor(r_factor: Floats) -> Floats:
    """Return the inverse of an upper triangular matrix. LU makes no exchange, so it is one too."""
    if len(r_factor) < MIN_LAPACK_SIZE:
        return invert_factor(r_factor)
    return np.asarray(np.linalg.inv(r_factor), np.float64)


def compute_cholesky(products: Floats, tolerance: float = 1e-14) -> tuple[Floats, Mask]:
    """Return an upper triangular R with R'R = `products`, and the mask of its nonzero rows.

    A row is zero if its column depends on earlier ones, to within `tolerance` of its diagonal.
    """
    if len(products) >= MIN_LAPACK_SIZE:
        with suppress(np.linalg.LinAlgError):
            r_factor: Floats = np.asarray(np.linalg.cholesky(products).T, np.float64)
            if (has_pivot := r_factor.diagonal() ** 2 > tolerance * products.diagonal()).all():
                return r_factor, has_pivot
    r_factor = factor_products(products, tolerance)
    return r_factor, r_factor.diagonal() > 0
