"""Reference implementations of the kernels in NumPy."""

import numpy as np


def count_cells(columns, shape, weights=None):
    """Return the contingency table of code columns, in which -1 is a missing value."""
    codes = np.array(columns, np.int64).reshape(len(shape), -1)
    complete = (codes >= 0).all(axis=0)
    table = np.zeros(shape)
    np.add.at(table, tuple(codes[:, complete]), 1 if weights is None else weights[complete])
    return table


def compute_moments(columns, weights=None):
    """Return the weight, mean and scatter of the complete rows, in extended precision."""
    matrix = np.array(columns, np.longdouble).T
    weights = np.ones(len(matrix)) if weights is None else weights
    is_selected = ~np.isnan(matrix).any(axis=1) & (weights > 0)
    matrix, weights = matrix[is_selected], weights[is_selected].astype(np.longdouble)
    mean = weights @ matrix / weights.sum() if len(matrix) else np.zeros(len(columns))
    scatter = (matrix - mean).T @ ((matrix - mean) * weights[:, None])
    return float(weights.sum()), mean.astype(float), scatter.astype(float)


def fit_regression(parents, node, weights=None):
    """Return the intercept, slopes and variance, by Householder QR on exactly centred columns."""
    matrix = np.array([*parents, node], np.longdouble).T
    weights = np.ones(len(matrix)) if weights is None else weights
    mean = weights @ matrix / weights.sum()
    centred = ((matrix - mean) * np.sqrt(weights)[:, None]).astype(float)
    r_factor = np.linalg.qr(centred, mode="r")
    slopes = np.linalg.solve(r_factor[:-1, :-1], r_factor[:-1, -1])
    return float(mean[-1] - mean[:-1] @ slopes), slopes, r_factor[-1, -1] ** 2 / weights.sum()
