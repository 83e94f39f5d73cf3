"""A node type that estimates from counts needs no further code to be fitted by EM."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import fastbn as fb
from fastbn.nodes.distribution import FamilyDistribution
from fastbn.nodes.factors import build_dense_factor
from fastbn.nodes.protocol import NodeType
from tests.learning.incomplete.oracle import create_fixed_em, is_monotone


@dataclass(frozen=True, eq=False, repr=False)
class ChannelDistribution(FamilyDistribution):
    error_rate: np.ndarray
    counts: np.ndarray

    parameter_names = ("error_rate",)

    @property
    def totals(self):
        return self.counts.sum(axis=1)

    def compute_log_likelihood(self):
        return float((self.counts * self.to_factor().log_parameters).sum())

    def to_factor(self):
        return build_dense_factor(np.where(np.eye(2), 1 - self.error_rate, self.error_rate))

    def to_parameter_table(self):
        raise NotImplementedError


@dataclass(frozen=True)
class Channel(NodeType):
    """A copy of a binary parent, with one error rate for both states."""

    tag = "test_channel"
    prior_types = (fb.BDeu,)

    def estimate_distribution(self, statistics, prior, options):
        counts = statistics.counts
        return ChannelDistribution(statistics.family, 1 - np.trace(counts) / counts.sum(), counts)

    def build_distribution(self, family, parameters):
        return ChannelDistribution(family, np.float64(parameters), np.zeros((2, 2)))


STRUCTURE = fb.Structure("[a][b|a]", states={"a": 2, "b": 2}, nodes={"b": Channel()})
COLUMNS = {"a": [0, 0, 1, 1, None, None, 0], "b": [0, 1, 1, 0, 0, 1, None]}
WEIGHTS = [20, 4, 9, 3, 30, 50, 7]


def compute_negative_log_likelihood(parameters):
    p, error_rate = parameters
    joint = np.array([[1 - p], [p]]) * np.where(np.eye(2), 1 - error_rate, error_rate)
    rows = [joint[0, 0], joint[0, 1], joint[1, 1], joint[1, 0], *joint.sum(axis=0), 1 - p]
    return -np.log(rows) @ WEIGHTS


def test_em_reaches_the_numerical_maximum():
    expected = minimize(compute_negative_log_likelihood, [0.5, 0.3], bounds=[(0.01, 0.99)] * 2)
    network = fb.fit(STRUCTURE, COLUMNS, weights=WEIGHTS, method=fb.EM())
    assert_allclose([network["a"].table[1], network["b"].error_rate], expected.x, atol=1e-3)
    assert network.report.trace[-1] == pytest.approx(-expected.fun)
    assert is_monotone(network.report.trace)


def test_em_starts_from_a_mapping_or_a_network():
    def run_em(count, start):
        return fb.fit(STRUCTURE, COLUMNS, method=create_fixed_em(count, start=start))

    start = {"a": [0.3, 0.7], "b": 0.1}
    resumed = run_em(2, run_em(1, start))
    assert_allclose(resumed.report.trace, run_em(3, start).report.trace[1:])


@pytest.mark.parametrize("method", [fb.MeanField(), fb.Gibbs()])
def test_bayesian_methods_reject_a_type_without_a_posterior(method):
    with pytest.raises(fb.StructureError, match=r"without a conjugate prior \('b'\).*EM\(\)"):
        fb.fit(STRUCTURE, COLUMNS, prior=dict.fromkeys("ab", fb.BDeu(1)), method=method)
