"""The queries on one row of evidence, in terms of nodes and states, by either method."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from fastbn.arrays import Floats
from fastbn.capabilities import Feature, require_supported
from fastbn.data.labels import Label, Name
from fastbn.data.types import ByName
from fastbn.errors import DataError, Expression, Hint, StructureError, format_values
from fastbn.inference.compiled import CompiledNetwork
from fastbn.inference.engine import Evidence, get_posterior_width
from fastbn.inference.given import encode_given
from fastbn.inference.likelihood_weighting import LikelihoodWeighting, WeightedSolver, WeightingRun
from fastbn.inference.options import InferenceOptions
from fastbn.inference.propagation import ExactSolver, QuerySolver, RowWriter, validate_joint_size
from fastbn.inference.queries import Prediction


class JointMoments(NamedTuple):
    """The posterior of several continuous nodes. That of a mixture is not normal."""

    mean: Floats
    covariance: Floats


class Posterior:
    """A network given evidence. An observed node is a point mass in every result."""

    def __init__(
        self,
        network: CompiledNetwork,
        given: ByName[object] | None,
        options: InferenceOptions,
        method: LikelihoodWeighting | None = None,
    ) -> None:
        self._network, self._options = network, options
        self._evidence = encode_given(network, given)
        self._run = None if method is None else WeightingRun(method)
        self._observed = self._evidence.columns
        if network.static.constants:
            self._observed = {**network.static.constants, **self._observed}

    def compute_marginals(self, nodes: Sequence[Name]) -> dict[Name, Floats | Prediction[float]]:
        """Each is NaN if the evidence has probability zero."""
        unknown = self._select_unknown(nodes)
        solved: Mapping[Name, Floats] | None
        if unknown or self._run or self._evidence.likelihoods:
            solved = self._create_solver(unknown).compute_marginals(unknown)
        else:  # Only whether the evidence is possible matters, which needs no closed form.
            row = Evidence(1, self._observed, lambda row: "this query", self._options)
            solved = {} if self._network.static.engine.find_possible_rows(row)[0] else None
        state_counts = self._network.state_counts
        marginals: dict[Name, Floats | Prediction[float]] = {}
        for node in nodes:
            if solved is None:
                marginal = np.full(get_posterior_width(state_counts[node]), np.nan)
            elif node not in self._observed:
                marginal = solved[node]
            elif state_counts[node]:
                marginal = np.zeros(state_counts[node])
                marginal[self._observed[node][0]] = 1
            else:
                marginal = np.append(self._observed[node], 0.0)
            marginals[node] = marginal if state_counts[node] else Prediction(*marginal.tolist())
        return marginals

    def compute_joint(self, nodes: Sequence[Name]) -> Floats | JointMoments:
        """The result is NaN if the evidence has probability zero."""
        shape = [self._network.state_counts[node] for node in nodes]
        if not any(shape):
            return self._compute_moments(nodes)
        if not all(shape):
            continuous = [node for node in nodes if not self._network.state_counts[node]]
            require_supported({Feature.CONTINUOUS: continuous}, Feature.DISCRETE_JOINT_QUERY)
        validate_joint_size(nodes, shape, self._options)
        unknown = self._select_unknown(nodes)
        if (joint := self._create_solver(unknown).compute_joint(unknown)) is None:
            return np.full(shape, np.nan)
        if len(unknown) == len(nodes):
            return joint
        table, observed = np.zeros(shape), self._observed
        table[*(observed[x][0] if x in observed else slice(None) for x in nodes)] = joint
        return table

    def compute_mode(self, nodes: Sequence[Name] | None) -> dict[Name, Label]:
        """By default, `nodes` are all the unobserved discrete ones."""
        states = self._network.states
        if nodes is None:
            nodes = self._select_unknown([*states])
        if continuous := [node for node in nodes if node not in states]:
            raise StructureError(
                f"Only discrete nodes have most probable states, not {format_values(continuous)}. "
                "Query their means given the states of the others."
            )
        unknown = self._select_unknown(nodes)
        if (mode := self._create_solver(unknown).compute_mode(unknown)) is None:
            self._raise_impossible_evidence("most probable states")
        codes = dict(zip(unknown, mode, strict=True))
        return {x: states[x][codes[x] if x in codes else self._observed[x][0]] for x in nodes}

    def create_row_writer(self) -> RowWriter:
        targets = [*self._network.state_counts] if self._run else []
        return self._create_solver(targets).create_row_writer() or self._raise_impossible_evidence(
            "posterior to sample"
        )

    def _compute_moments(self, nodes: Sequence[Name]) -> JointMoments:
        count, unknown = len(nodes), self._select_unknown(nodes)
        if (moments := self._create_solver(unknown).compute_covariance(unknown)) is None:
            return JointMoments(np.full(count, np.nan), np.full((count, count), np.nan))
        mean = np.array([self._observed[x][0] if x in self._observed else 0.0 for x in nodes])
        covariance = np.zeros((count, count))
        is_unknown = [node not in self._observed for node in nodes]
        mean[is_unknown], covariance[np.ix_(is_unknown, is_unknown)] = moments
        return JointMoments(mean, covariance)

    def _select_unknown(self, nodes: Sequence[Name]) -> list[Name]:
        return [node for node in nodes if node not in self._observed]

    def _create_solver(self, targets: Sequence[Name]) -> QuerySolver:
        evidence = self._evidence._replace(columns=self._observed)
        if self._run:
            return WeightedSolver(self._network.static, evidence, targets, self._run)
        return ExactSolver(self._network.static, evidence, targets, self._options)

    def _raise_impossible_evidence(self, result: str) -> NoReturn:
        nodes = format_values([*self._evidence.columns, *self._evidence.likelihoods])
        in_draws = " in every draw" if self._run else ""
        raise DataError(
            t"The evidence on {nodes} has probability zero{in_draws}, so it has no {result}. Check "
            t"the evidence, or fit with {Hint('prior', Expression('BDeu(1)'))}, which excludes no "
            t"combination."
        )
