"""fastbn as the estimator of a pgmpy model. Importing this module imports pgmpy."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Self

import pandas as pd
from pgmpy.base import DAG
from pgmpy.parameter_estimator.base import DiscreteParameterEstimator, GaussianParameterEstimator

from fastbn.api.fitting import fit
from fastbn.api.network import Network
from fastbn.data.labels import Label, Name, to_label
from fastbn.data.levels import FractionalLabelError
from fastbn.data.types import ColumnOption, Data
from fastbn.errors import StructureError, format_values
from fastbn.interop.pgmpy import build_cpds
from fastbn.model.cpdag import sort_names
from fastbn.model.structure import Structure
from fastbn.model.third_party_graphs import is_pgmpy_gaussian
from fastbn.nodes.distribution import Point
from fastbn.nodes.prior import PriorOption


class PgmpyEstimator(DiscreteParameterEstimator, GaussianParameterEstimator):  # type: ignore[misc]
    """For `model.fit(data, estimator=PgmpyEstimator())`, on a discrete or linear Gaussian model.

    The data may be anything that `fastbn.fit` takes. As in pgmpy, a table's parents are sorted.

    Parameters
    ----------
    prior, point, threads
        As in `fastbn.fit`.
    state_names : mapping, optional
        As `states` in `fastbn.Structure`.
    unbiased : bool, default True
        As in `fastbn.fit`. The default is pgmpy's.

    Attributes
    ----------
    network_ : Network
        The fitted network.
    """

    _tags: ClassVar[dict[str, object]] = {
        "supported_model_types": (DAG,),
        "supports_weighted_data": True,
    }

    def __init__(
        self,
        prior: PriorOption = None,
        state_names: Mapping[Name, Iterable[object]] | None = None,
        point: Point = "mean",
        unbiased: bool = True,
        threads: int | None = None,
    ) -> None:
        self.prior, self.point, self.unbiased, self.threads = prior, point, unbiased, threads
        super().__init__(state_names=state_names)

    def fit(self, model: DAG, data: Data, sample_weight: ColumnOption | None = None) -> Self:
        if model.latents:
            raise StructureError(
                f"Every node needs a column, but {format_values(model.latents)} is latent."
            )
        is_gaussian = is_pgmpy_gaussian(model)
        parents = {node: list(model.predecessors(node)) for node in model.nodes()}
        if not is_gaussian:
            parents = {node: sort_names(family) for node, family in parents.items()}
        states = {node: x for node, x in (self.state_names or {}).items() if node in parents}
        structure = Structure(parents, states=states, continuous=is_gaussian)
        network = self._fit_network(structure, data, sample_weight)
        self.state_names_ = {
            node: self._restore_labels(node, labels, data)
            for node, labels in network.parameters.states.items()
        }
        self.parameters_ = build_cpds(network.parameters, self.state_names_)
        self.network_ = network
        return self

    def _fit_network(
        self, structure: Structure, data: Data, weights: ColumnOption | None
    ) -> Network:
        try:
            return fit(
                structure,
                data,
                prior=self.prior,
                point=self.point,
                unbiased=self.unbiased,
                weights=weights,
                threads=self.threads,
            )
        except FractionalLabelError as error:
            if not isinstance(data, pd.DataFrame):
                raise
            states = {node: sorted(data[node].dropna().unique()) for node in error.examples}
        # The model's class says that these nodes are discrete, so their fractions are labels.
        return self._fit_network(Structure(structure, states=states), data, weights)

    def _restore_labels(self, node: Name, labels: Sequence[Label], data: Data) -> list[object]:
        """Return the original objects for `labels`: fastbn converts intervals to text."""
        declared = (self.state_names or {}).get(node)
        if declared is None and isinstance(data, pd.DataFrame) and data[node].dtype == "category":
            declared = data[node].cat.categories
        originals = {to_label(x): x for x in declared} if isinstance(declared, Iterable) else {}
        return [originals.get(label, label) for label in labels]
