"""Cholesky factors and their solutions, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastbn._native.cholesky import (
    compute_column_scaling,
    factor_products,
    invert_factor,
    solve_factored,
)


@pytest.mark.parametrize("size", [0, 1, 2, 17])
def test_the_factor_and_the_solution_equal_numpy(size):
    generator = np.random.default_rng(size)
    rows, values = generator.normal(size=(50, size)), generator.normal(size=size)
    products = rows.T @ rows
    factor = factor_products(products, 1e-14)
    assert_allclose(factor, np.linalg.cholesky(products).T, atol=1e-13)
    assert_allclose(solve_factored(factor, values), np.linalg.solve(products, values))


def test_a_dependent_column_has_a_zero_row():
    rows = np.random.default_rng(0).normal(size=(50, 5))
    rows[:, 1], rows[:, 3] = 0, rows[:, 0] - rows[:, 2]
    factor = factor_products(rows.T @ rows, 1e-11)
    assert factor.any(axis=1).tolist() == [True, False, True, False, True]
    assert_allclose(factor.T @ factor, rows.T @ rows, atol=1e-12)


def test_mismatched_shapes_are_rejected():
    with pytest.raises(ValueError, match="square"):
        factor_products(np.ones((2, 3)), 0)
    with pytest.raises(ValueError, match="square"):
        solve_factored(np.eye(2), np.ones(3))


@pytest.mark.parametrize("size", [0, 1, 2, 9])
def test_inverse_equals_numpy(size):
    factor = np.triu(np.random.default_rng(size).normal(size=(size, size))) + 3 * np.eye(size)
    assert_allclose(invert_factor(factor), np.linalg.inv(factor), atol=1e-12)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_column_scaling_gives_unit_length(scale):
    factor = np.array([[2.0, 4, 0], [0, -3, 0], [0, 0, 0]]) * scale
    scaling, min_pivot = compute_column_scaling(factor, 0.5)
    assert_allclose(scaling, np.diag([1 / scale, 0.4 / scale, 1]))
    assert min_pivot == 0
    assert compute_column_scaling(factor[:2, :2], 0.5)[1] == pytest.approx(0.6)


def test_factor_must_be_square():
    with pytest.raises(ValueError, match="square"):
        invert_factor(np.ones((2, 3)))
    with pytest.raises(ValueError, match="square"):
        compute_column_scaling(np.ones((2, 3)), 1)
