"""The queries of rows whose results are streamed as Arrow batches."""

from __future__ import annotations  # for `inspect.signature`, with TYPE_CHECKING imports

from collections.abc import Generator
from functools import partial
from typing import TYPE_CHECKING

from fastbn.api.queries import Names, RowQueries, build_query_options
from fastbn.data.labels import Name
from fastbn.data.schema import UnknownPolicy
from fastbn.data.sequences.grid import StepOption
from fastbn.data.types import ColumnOption, Data
from fastbn.inference.options import DEFAULT_MEMORY
from fastbn.model.graph import to_names

if TYPE_CHECKING:
    import pyarrow as pa

    from fastbn.inference.likelihood_weighting import LikelihoodWeighting


class BatchQueries(RowQueries):
    """All the queries that evaluate rows."""

    def log_likelihood_batches(
        self,
        data: Data,
        *,
        by_node: bool = False,
        initial: bool = True,
        keep: Names = None,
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
    ) -> Generator[pa.RecordBatch]:
        """Return the results of `log_likelihood` as Arrow batches, in row order.

        The columns are those in `keep`, "log_likelihood" and, if `by_node`, "log_likelihood_NODE".
        See `log_likelihood` for the other parameters.
        """
        from fastbn.inference import queries
        from fastbn.inference.query_scan import QueryScan

        network = self._compile_network()
        options = build_query_options(
            unknown, unobserved, sequence, time, step, encoding, threads, progress
        )
        scan = QueryScan(network, data, options, skipped, None, to_names(keep, "columns to keep"))
        writer = queries.create_score_writer(network, by_node, initial, memory)
        return scan.iter_batches(writer, partial(queries.to_score_columns, network))

    def predict_batches(
        self,
        data: Data,
        node: Name,
        *,
        probabilities: bool = False,
        smooth: bool = False,
        keep: Names = None,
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
    ) -> Generator[pa.RecordBatch]:
        """Return the results of `predict` as Arrow batches, in row order.

        The columns are those in `keep`, "prediction" and, for a continuous node, "variance". A row
        of probability zero has nulls. See `predict_proba` for the other parameters.

        Parameters
        ----------
        probabilities : bool, default False
            For a discrete node, add a column "probability_STATE" for each state.
        """
        from fastbn.inference import queries
        from fastbn.inference.query_scan import QueryScan

        network = self._compile_for_target(node)
        options = build_query_options(
            unknown, unobserved, sequence, time, step, encoding, threads, progress
        )
        scan = QueryScan(network, data, options, skipped, node, to_names(keep, "columns to keep"))
        if node in network.states and not probabilities:
            writer = queries.create_point_writer(network, node, smooth, memory, method)
            return scan.iter_batches(writer, partial(queries.to_point_columns, network, node))
        writer = queries.create_posterior_writer(network, node, smooth, memory, method)
        return scan.iter_batches(writer, partial(queries.to_posterior_columns, network, node))

    def impute_batches(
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
    ) -> Generator[pa.RecordBatch]:
        """Return the rows as Arrow batches, in row order. See `impute` for the parameters."""
        options = build_query_options(
            unknown, unobserved, sequence, time, step, encoding, threads, progress
        )
        return self._impute_rows(data, keep, options, skipped, joint, memory, method)

    def decode_batches(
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
    ) -> Generator[pa.RecordBatch]:
        """Return the paths as Arrow batches. See `decode_sequences` for the parameters."""
        options = build_query_options(
            unknown, unobserved, sequence, time, step, encoding, threads, progress
        )
        return self._decode_rows(data, keep, options, skipped)
