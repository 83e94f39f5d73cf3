"""The priors of a noisy-MAX node, as pseudo-observations."""

from abc import abstractmethod
from numbers import Real

import numpy as np

from fastbn.arrays import Floats
from fastbn.errors import PriorError
from fastbn.nodes.distribution import Point
from fastbn.nodes.family import Family
from fastbn.nodes.noisy_max.causes import Causes
from fastbn.nodes.table.priors import BDeu, Dirichlet, TablePrior


class CausePrior(TablePrior):
    """A prior of tables that also has pseudo-counts for the causes of a noisy-MAX node."""

    @abstractmethod
    def build_cause_counts(self, family: Family, causes: Causes) -> Floats:
        """Return the pseudo-count of each of the node's states, with a row for each cause."""


type NoisyMaxPrior = BDeu | Dirichlet | CausePrior


def compute_pseudo_counts(
    family: Family, causes: Causes, prior: NoisyMaxPrior | None, point: Point
) -> Floats:
    """Return the pseudo-count of each state in the distribution of each cause."""
    shape = causes.cause_count, len(family.states)
    match prior:
        case None:
            return np.zeros(shape)
        case BDeu():
            alpha = np.full(shape, prior.size / (shape[0] * shape[1]))
        case Dirichlet(alpha=Real() as number):
            alpha = np.full(shape, float(number))
        case CausePrior():
            alpha = prior.build_cause_counts(family, causes)
        case _:
            raise PriorError(
                f"{family.node!r} is a noisy-MAX node, so its Dirichlet prior must be one number."
            )
    return np.maximum(alpha - 1, 0) if point == "mode" else alpha
