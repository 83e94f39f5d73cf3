"""The queries of a network that evaluate rows."""

from __future__ import annotations  # for `inspect.signature`, with TYPE_CHECKING imports

from collections.abc import Generator, Iterable
from functools import partial
from typing import TYPE_CHECKING, Literal, overload

from fastbn.arrays import Array, Floats
from fastbn.data.labels import Name
from fastbn.data.options import ScanOptions
from fastbn.data.schema import UnknownPolicy
from fastbn.data.sequences.grid import StepOption
from fastbn.data.types import ColumnOption, Data
from fastbn.inference.options import DEFAULT_MEMORY
from fastbn.model.graph import to_names

if TYPE_CHECKING:
    import pyarrow as pa

    from fastbn.inference.compiled import CompiledNetwork
    from fastbn.inference.likelihood_weighting import LikelihoodWeighting
    from fastbn.inference.queries import Prediction

type Names = Name | Iterable[Name] | None


class RowQueries:
    """The queries of rows whose results are arrays or tables in memory."""

    @overload
    def log_likelihood(
        self,
        data: Data,
        *,
        by_node: Literal[False] = False,
        initial: bool = True,
        memory: float = DEFAULT_MEMORY,
        unknown: UnknownPolicy = "error",
        skipped: dict[Name, int] | None = None,
        unobserved: Names = None,
        sequence: ColumnOption | None = None,
        time: ColumnOption | None = None,
        step: StepOption | None = None,
        encoding: str | None = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> Floats: ...
    @overload
    def log_likelihood(
        self,
        data: Data,
        *,
        by_node: Literal[True],
        initial: bool = True,
        memory: float = DEFAULT_MEMORY,
        unknown: UnknownPolicy = "error",
        skipped: dict[Name, int] | None = None,
        unobserved: Names = None,
        sequence: ColumnOption | None = None,
        time: ColumnOption | None = None,
        step: StepOption | None = None,
        encoding: str | None = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> dict[Name, Floats]: ...
    def log_likelihood(
        self,
        data: Data,
        *,
        by_node: bool = False,
        initial: bool = True,
        memory: float = DEFAULT_MEMORY,
        unknown: UnknownPolicy = "error",
        skipped: dict[Name, int] | None = None,
        unobserved: Names = None,
        sequence: ColumnOption | None = None,
        time: ColumnOption | None = None,
        step: StepOption | None = None,
        encoding: str | None = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> Floats | dict[Name, Floats]:
        """Return each row's log probability or density, with its missing values marginalized.

        Every method that takes `data` also takes the parameters from `unknown` on.

        Parameters
        ----------
        data : Data
            Any input of `fit`, except a Dask or Spark DataFrame.
        by_node : bool, default False
            Return a dict of each node's term in each row. The terms sum to the row's total.
        initial : bool, default True
            With lags, False omits the terms of the initial steps.
        memory : float, default 2**31
            The limit in bytes on the tables of exact inference, for one row.
        unknown : {"error", "missing"}, default "error"
            "missing" treats a label that is not a state of its node as a missing value, and emits
            a `FitWarning` with the number of such cells by node.
        skipped : dict, optional
            Those numbers are added to this dict, and no warning is emitted.
        unobserved : name or iterable of names, optional
            Nodes to treat as missing in every row. Any other absent column is an error.
        sequence, time : column name or array, optional
            With lags, as in `summarize`. Each row is conditioned on the rows before it.
        step : number, timedelta or str, optional
            As in `summarize`. Absent steps are summed out, and have no row in the result.
        encoding : str, optional
            The encoding of CSV files, by default UTF-8.
        threads : int, optional
            By default, the cores that the process may use. The result does not depend on it.
        progress : bool, default False
            Show a progress bar.

        Returns
        -------
        ndarray or dict
            An array of shape (rows,), or a dict of them by node.
        """
        from fastbn.inference import queries
        from fastbn.inference.query_scan import QueryScan

        network = self._compile_network()
        options = build_query_options(
            unknown, unobserved, sequence, time, step, encoding, threads, progress
        )
        writer = queries.create_score_writer(network, by_node, initial, memory)
        arrays = QueryScan(network, data, options, skipped).collect_arrays(writer)
        return queries.index_by_node(network, arrays[1:]) if by_node else arrays[0]

    def predict_proba(
        self,
        data: Data,
        node: Name,
        *,
        smooth: bool = False,
        memory: float = DEFAULT_MEMORY,
        method: LikelihoodWeighting | None = None,
        unknown: UnknownPolicy = "error",
        skipped: dict[Name, int] | None = None,
        unobserved: Names = None,
        sequence: ColumnOption | None = None,
        time: ColumnOption | None = None,
        step: StepOption | None = None,
        encoding: str | None = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> Floats | Prediction[Floats]:
        """Return the distribution of `node` given the rest of each row. Its own cell is ignored.

        See `log_likelihood` for the other parameters.

        Parameters
        ----------
        smooth : bool, default False
            With lags, each row is also given the earlier rows (filtering). True gives it the whole
            sequence instead, including any value of `node` in that row.
        method : LikelihoodWeighting, optional
            Estimate the rows that have no exact result, which by default raise `DataError`.

        Returns
        -------
        ndarray or Prediction
            An array of shape (rows, states) or, for a continuous node, the arrays (mean, variance).
            A row of probability zero has NaN.
        """
        from fastbn.inference import queries
        from fastbn.inference.queries import Prediction
        from fastbn.inference.query_scan import QueryScan

        network = self._compile_for_target(node)
        options = build_query_options(
            unknown, unobserved, sequence, time, step, encoding, threads, progress
        )
        writer = queries.create_posterior_writer(network, node, smooth, memory, method)
        (posteriors,) = QueryScan(network, data, options, skipped, node).collect_arrays(writer)
        return posteriors if node in network.states else Prediction(*posteriors.T)

    def predict(
        self,
        data: Data,
        node: Name,
        *,
        smooth: bool = False,
        memory: float = DEFAULT_MEMORY,
        method: LikelihoodWeighting | None = None,
        unknown: UnknownPolicy = "error",
        skipped: dict[Name, int] | None = None,
        unobserved: Names = None,
        sequence: ColumnOption | None = None,
        time: ColumnOption | None = None,
        step: StepOption | None = None,
        encoding: str | None = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> Array:
        """Return the most probable state of `node`, or its mean, given the rest of each row.

        See `predict_proba` for the other parameters.

        Returns
        -------
        ndarray
            An array of shape (rows,), with None or NaN in a row of probability zero.
        """
        from fastbn.inference import queries
        from fastbn.inference.query_scan import QueryScan

        network = self._compile_for_target(node)
        options = build_query_options(
            unknown, unobserved, sequence, time, step, encoding, threads, progress
        )
        writer = queries.create_point_writer(network, node, smooth, memory, method)
        (values,) = QueryScan(network, data, options, skipped, node).collect_arrays(writer)
        return network.decode_labels(node, values) if node in network.states else values

    def impute(
        self,
        data: Data,
        *,
        keep: Names = None,
        joint: bool = False,
        memory: float = DEFAULT_MEMORY,
        method: LikelihoodWeighting | None = None,
        unknown: UnknownPolicy = "error",
        skipped: dict[Name, int] | None = None,
        unobserved: Names = None,
        sequence: ColumnOption | None = None,
        time: ColumnOption | None = None,
        step: StepOption | None = None,
        encoding: str | None = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> pa.Table:
        """Return the rows with each missing value replaced by what `predict` returns for it.

        Where those states would have probability zero together, they are imputed jointly. A row of
        probability zero keeps its missing values. See `predict_proba` for the other parameters.

        Parameters
        ----------
        keep : name or iterable of names, optional
            Other columns of `data`, such as an id, to put before those of the nodes.
        joint : bool, default False
            Impute each row's most probable combination of states, and the means given it.
        """
        from fastbn.inference.arrow_results import concatenate_batches

        options = build_query_options(
            unknown, unobserved, sequence, time, step, encoding, threads, progress
        )
        return concatenate_batches(
            self._impute_rows(data, keep, options, skipped, joint, memory, method)
        )

    def decode_sequences(
        self,
        data: Data,
        *,
        keep: Names = None,
        unknown: UnknownPolicy = "error",
        skipped: dict[Name, int] | None = None,
        unobserved: Names = None,
        sequence: ColumnOption | None = None,
        time: ColumnOption | None = None,
        step: StepOption | None = None,
        encoding: str | None = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> pa.Table:
        """Return the most probable joint path of the hidden nodes in each sequence (Viterbi).

        The table has a row for each row of `data`. Its columns are those in `keep`, and the
        discrete nodes that are hidden or `unobserved`. Other missing values are summed out. A
        sequence of probability zero has nulls. See `log_likelihood` for the other parameters.
        """
        from fastbn.inference.arrow_results import concatenate_batches

        options = build_query_options(
            unknown, unobserved, sequence, time, step, encoding, threads, progress
        )
        return concatenate_batches(self._decode_rows(data, keep, options, skipped))

    def _decode_rows(
        self, data: Data, keep: Names, options: ScanOptions, skipped: dict[Name, int] | None
    ) -> Generator[pa.RecordBatch]:
        from fastbn.inference.query_scan import QueryScan

        passthrough = to_names(keep, "columns to keep")
        scan = QueryScan(self._compile_network(), data, options, skipped, None, passthrough)
        return scan.decode_batches()

    def _impute_rows(
        self,
        data: Data,
        keep: Names,
        options: ScanOptions,
        skipped: dict[Name, int] | None,
        joint: bool,
        memory: float,
        method: LikelihoodWeighting | None,
    ) -> Generator[pa.RecordBatch]:
        from fastbn.inference import queries
        from fastbn.inference.query_scan import QueryScan

        network = self._compile_network()
        others = tuple(x for x in to_names(keep, "columns to keep") if x not in network.factors)
        scan = QueryScan(network, data, options, skipped, None, others)
        writer = queries.create_imputation_writer(network, joint, memory, method)
        return scan.iter_batches(writer, partial(queries.to_imputed_columns, network))

    def _compile_for_target(self, target: Name) -> CompiledNetwork:
        if isinstance(target, list | set):
            raise TypeError(
                f"The target must be one node, not {target!r}. Predict each separately."
            )
        network = self._compile_network()
        network.structure.validate_node_names([target], "The target")
        return network

    def _compile_network(self) -> CompiledNetwork:
        raise NotImplementedError


def build_query_options(
    unknown: UnknownPolicy,
    unobserved: Names,
    sequence: ColumnOption | None,
    time: ColumnOption | None,
    step: StepOption | None,
    encoding: str | None,
    threads: int | None,
    progress: bool,
) -> ScanOptions:
    return ScanOptions(
        unknown=unknown,
        unobserved=unobserved,
        sequence=sequence,
        time=time,
        step=step,
        encoding=encoding,
        threads=threads,
        progress=progress,
    )
