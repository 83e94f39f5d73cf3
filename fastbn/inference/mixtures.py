"""Sums over the completions of a row, which are the components of a mixture."""

from math import log

import numpy as np

from fastbn.arrays import Floats


def marginalize_terms(terms: Floats) -> Floats:
    """Return each node's term given the observed nodes before it, from those of the completions."""
    if (repeats := terms.shape[-1]) == 1:
        return terms[..., 0]
    with np.errstate(invalid="ignore"):
        increments = np.diff(log_sum_exp(terms.cumsum(axis=0)), axis=0, prepend=log(repeats))
    # An enumerated node's term absorbs the repeats of its states, and `score_rows` sets it to 0.
    return np.where(np.isnan(increments), 0, increments)


def log_sum_exp(logs: Floats) -> Floats:
    """Reduce the last axis."""
    return logs[..., 0] if logs.shape[-1] == 1 else np.asarray(np.logaddexp.reduce(logs, axis=-1))


def subtract_maximum(logs: Floats) -> Floats:
    """Subtract the maximum along the last axis, unless it is -inf."""
    maxima = logs.max(axis=-1, keepdims=True)
    return logs - np.where(np.isneginf(maxima), 0, maxima)


def mix_posteriors(posteriors: Floats, log_weights: Floats, is_discrete: bool) -> Floats:
    """Return the mixture over each row's completions of probabilities, or of mean and variance."""
    totals = log_weights
    if log_weights.shape[1] > 1:
        log_weights = subtract_maximum(log_weights)
        totals = log_sum_exp(log_weights)[:, None]
        with np.errstate(invalid="ignore"):
            weights = np.exp(log_weights - totals)[..., None]
        components = np.where(weights > 0, posteriors.reshape(*log_weights.shape, -1), 0)
        posteriors = (weights * components).sum(axis=1)
        if not is_discrete:
            squares = (components[..., 0] - posteriors[:, :1]) ** 2
            posteriors[:, 1] += (weights[..., 0] * squares).sum(axis=1)
    posteriors[totals[:, 0] == -np.inf] = np.nan
    return posteriors
