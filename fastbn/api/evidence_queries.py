"""The queries of a network that take `given`: one row of evidence."""

from __future__ import annotations  # for `inspect.signature`, with TYPE_CHECKING imports

from collections.abc import Generator, Iterable, Mapping, Set
from typing import TYPE_CHECKING, Literal, overload

from fastbn.api.batch_queries import BatchQueries
from fastbn.arrays import Floats
from fastbn.capabilities import Feature, require_supported
from fastbn.data.labels import Label, Name
from fastbn.data.types import ByName
from fastbn.errors import Hint, Message, StructureError
from fastbn.inference.options import DEFAULT_MEMORY, build_inference_options
from fastbn.model.graph import to_names
from fastbn.model.parameters import Parameters
from fastbn.nodes.posteriors import Seed
from fastbn.presentation import get_renderer

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from fastbn.inference.compiled import CompiledNetwork
    from fastbn.inference.likelihood_weighting import LikelihoodWeighting
    from fastbn.inference.posteriors import JointMoments, Posterior
    from fastbn.inference.propagation import RowWriter
    from fastbn.inference.queries import Prediction

type Marginals = dict[Name, Floats | Prediction[float]]
type Method = LikelihoodWeighting | None


class Queries(BatchQueries):
    """All the queries of one network."""

    _parameters: Parameters

    @overload
    def query(
        self,
        node: Name,
        given: ByName[object] | None = None,
        *,
        as_frame: Literal[False] = False,
        memory: float = DEFAULT_MEMORY,
        method: Method = None,
    ) -> Floats | Prediction[float]: ...
    @overload
    def query(
        self,
        node: list[Name] | tuple[Name, ...],
        given: ByName[object] | None = None,
        *,
        as_frame: Literal[False] = False,
        memory: float = DEFAULT_MEMORY,
        method: Method = None,
    ) -> Floats | JointMoments: ...
    @overload
    def query(
        self,
        node: Name | Iterable[Name],
        given: ByName[object] | None = None,
        *,
        as_frame: Literal[True],
        memory: float = DEFAULT_MEMORY,
        method: Method = None,
    ) -> pd.DataFrame: ...
    def query(
        self,
        node: Name | Iterable[Name],
        given: ByName[object] | None = None,
        *,
        as_frame: bool = False,
        memory: float = DEFAULT_MEMORY,
        method: Method = None,
    ) -> Floats | Prediction[float] | JointMoments | pd.DataFrame:
        """Return the distribution of a node, or the joint distribution of a list of nodes.

        Parameters
        ----------
        node : name or list of names
            The targets, all discrete or all continuous. An observed one is a point mass.
        given : mapping, optional
            By node: a state or a number, a set of states, or a `Likelihood`. None and NaN are
            missing values. A network with lags needs a value for each `Lag`.
        as_frame : bool, default False
            Return a pandas DataFrame that is labelled with the nodes and states.
        memory : float, default 2**31
            The limit in bytes on the tables of exact inference.
        method : LikelihoodWeighting, optional
            Estimate the result, in place of exact inference.

        Returns
        -------
        ndarray, Prediction, JointMoments or DataFrame
            An array with an axis for each discrete node; (mean, variance) of a continuous node; or
            (mean, covariance) of a list of them. It is NaN if `given` has probability zero.
        """
        if isinstance(node, Set):
            raise TypeError(f"The targets must be a list, which orders the axes, not {node!r}.")
        nodes = self._validate_targets(node)
        if not nodes:
            raise StructureError("query needs at least one node.")
        posterior = self._condition_on(given, memory, method)
        is_joint = isinstance(node, Iterable) and not isinstance(node, str)
        result = (
            posterior.compute_joint(nodes)
            if is_joint
            else posterior.compute_marginals(nodes)[nodes[0]]
        )
        if as_frame:
            return get_renderer().build_query_frame(self._parameters.states, nodes, result)
        return result

    @overload
    def query_marginals(
        self,
        given: ByName[object] | None = None,
        *,
        nodes: Iterable[Name] | None = None,
        as_frame: Literal[False] = False,
        memory: float = DEFAULT_MEMORY,
        method: Method = None,
    ) -> Marginals: ...
    @overload
    def query_marginals(
        self,
        given: ByName[object] | None = None,
        *,
        nodes: Iterable[Name] | None = None,
        as_frame: Literal[True],
        memory: float = DEFAULT_MEMORY,
        method: Method = None,
    ) -> pd.DataFrame: ...
    def query_marginals(
        self,
        given: ByName[object] | None = None,
        *,
        nodes: Iterable[Name] | None = None,
        as_frame: bool = False,
        memory: float = DEFAULT_MEMORY,
        method: Method = None,
    ) -> Marginals | pd.DataFrame:
        """Return a dict of what `query` returns for each of `nodes`, by default all of them.

        See `query` for the other parameters.
        """
        targets = (
            self._parameters.structure.nodes if nodes is None else self._validate_targets(nodes)
        )
        marginals = self._condition_on(given, memory, method).compute_marginals(targets)
        if as_frame:
            return get_renderer().build_marginal_frame(self._parameters.states, marginals)
        return marginals

    @overload
    def query_map(
        self,
        nodes: Name | Iterable[Name] | None = None,
        given: ByName[object] | None = None,
        *,
        as_frame: Literal[False] = False,
        memory: float = DEFAULT_MEMORY,
        method: Method = None,
    ) -> dict[Name, Label]: ...
    @overload
    def query_map(
        self,
        nodes: Name | Iterable[Name] | None = None,
        given: ByName[object] | None = None,
        *,
        as_frame: Literal[True],
        memory: float = DEFAULT_MEMORY,
        method: Method = None,
    ) -> pd.DataFrame: ...
    def query_map(
        self,
        nodes: Name | Iterable[Name] | None = None,
        given: ByName[object] | None = None,
        *,
        as_frame: bool = False,
        memory: float = DEFAULT_MEMORY,
        method: Method = None,
    ) -> dict[Name, Label] | pd.DataFrame:
        """Return the most probable joint states of `nodes`, with the other nodes summed out.

        By default, `nodes` are all the unobserved discrete nodes. Evidence of probability zero
        raises `DataError`. See `query` for the other parameters.
        """
        targets = None if nodes is None else self._validate_targets(nodes)
        states = self._condition_on(given, memory, method).compute_mode(targets)
        return get_renderer().build_mode_frame(states) if as_frame else states

    def sample(
        self,
        n: int,
        *,
        given: ByName[object] | None = None,
        length: int | None = None,
        seed: Seed = None,
        memory: float = DEFAULT_MEMORY,
        method: Method = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> pa.Table:
        """Return a random sample. See `log_likelihood` for `threads` and `progress`.

        Parameters
        ----------
        n : int
            The number of rows.
        given, memory, method
            As in `query`. The rows are then independent, exact draws from the posterior or, with
            a `method`, are resampled from its weighted draws.
        length : int, optional
            With lags, the steps in each sequence, which adds the columns "sequence" and "time".
            By default the rows are one sequence.
        seed : int or numpy.random.Generator, optional
            One seed gives the same rows on any number of threads.
        """
        from fastbn.inference.sampling import Sampler

        writer = self._create_row_writer(given, memory, method)
        return Sampler(
            self._compile_network(), n, length, seed, threads, progress, writer
        ).sample_table()

    def sample_batches(
        self,
        n: int,
        *,
        given: ByName[object] | None = None,
        length: int | None = None,
        seed: Seed = None,
        batch_rows: int | None = None,
        memory: float = DEFAULT_MEMORY,
        method: Method = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> Generator[pa.RecordBatch]:
        """Return the rows of `sample` as Arrow batches, of which only a few are in memory at once.

        See `sample` for the other parameters.

        Parameters
        ----------
        batch_rows : int, optional
            The number of rows in each batch. By default a batch has about four million cells.
        """
        from fastbn.inference.sampling import Sampler

        writer = self._create_row_writer(given, memory, method)
        sampler = Sampler(self._compile_network(), n, length, seed, threads, progress, writer)
        return sampler.sample_batches(batch_rows)

    def joint_gaussian(self) -> tuple[Floats, Floats]:
        """Return the mean and covariance of a Gaussian network, in the order of its nodes."""
        from fastbn.inference.marginals import compute_joint_gaussian

        return compute_joint_gaussian(self._compile_network())

    def _create_row_writer(
        self, given: ByName[object] | None, memory: float, method: Method
    ) -> RowWriter | None:
        if given is None or (isinstance(given, Mapping) and not given):
            return None
        require_supported(self._parameters.structure.used_features, Feature.CONDITIONAL_SAMPLE)
        return self._condition_on(given, memory, method).create_row_writer()

    def _validate_targets(self, nodes: Name | Iterable[Name]) -> tuple[Name, ...]:
        if isinstance(nodes, Mapping):
            raise TypeError(
                Message(
                    t"The targets must be names, not {nodes!r}. Pass evidence as {Hint('given')}."
                )
            )
        names = to_names(nodes, "targets")
        return self._parameters.structure.validate_node_names(names, "The target")

    def _condition_on(
        self, given: ByName[object] | None, memory: float, method: Method
    ) -> Posterior:
        from fastbn.inference.posteriors import Posterior

        return Posterior(self._compile_network(), given, build_inference_options(memory), method)

    def _compile_network(self) -> CompiledNetwork:
        from fastbn.inference.compiled import compile_network

        return compile_network(self._parameters)
