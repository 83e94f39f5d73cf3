"""For each query, the writer of its arrays, and their conversion to named Arrow columns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastbn.arrays import Array
from fastbn.capabilities import Feature, require_supported
from fastbn.data.labels import Name
from fastbn.inference.arrow_results import to_arrow_numbers
from fastbn.inference.compiled import CompiledNetwork
from fastbn.inference.engine import (
    BlockWriter,
    Evidence,
    allocate_columns,
    get_column_dtype,
    get_posterior_width,
    select_most_probable,
)
from fastbn.inference.likelihood_weighting import LikelihoodWeighting, RowApproximation
from fastbn.inference.options import build_inference_options
from fastbn.inference.row_fallback import add_mode_search
from fastbn.inference.scheduling import OutputWriter
from fastbn.inference.sequence_queries import SequenceQueries

if TYPE_CHECKING:
    import pyarrow as pa

type ArrowColumns = dict[Name, pa.Array]


class Prediction[T](NamedTuple):
    """The posterior of a continuous node: floats from `query`, else arrays with one per row."""

    mean: T
    variance: T


def create_score_writer(
    network: CompiledNetwork, by_node: bool, initial: bool, memory: float
) -> OutputWriter:
    """Return a writer of the log-likelihoods and then, if `by_node`, of each node's terms."""
    engine = network.engine if initial else network.transition_engine
    array_count = 1 + len(network.state_counts)
    return OutputWriter(
        lambda row_count: (
            [*np.empty((array_count, row_count))] if by_node else [np.empty(row_count)]
        ),
        _apply_options(
            lambda evidence, out: engine.score_rows(evidence, out[0], out[1:] if by_node else None),
            memory,
        ),
        lambda sequences: sequences.score_rows(by_node, initial),
        scored_nodes=network.state_counts.keys(),
    )


def create_posterior_writer(
    network: CompiledNetwork,
    node: Name,
    smooth: bool,
    memory: float,
    method: LikelihoodWeighting | None,
) -> OutputWriter:
    """Return a writer of one array with a column for each state, or for mean and variance."""
    engine = network.engine

    def write_exactly(evidence: Evidence, out: Sequence[Array]) -> None:
        engine.compute_posterior(evidence, node, out[0])

    write: BlockWriter = write_exactly
    if method is not None:
        write = RowApproximation(network, method).wrap_posterior_writer(write, node)
    return OutputWriter(
        lambda row_count: [np.empty((row_count, get_posterior_width(network.state_counts[node])))],
        _apply_options(_validate_evidence(write, network), memory),
        lambda sequences: [sequences.compute_posteriors(node, smooth)],
        smooth,
    )


def create_point_writer(
    network: CompiledNetwork,
    node: Name,
    smooth: bool,
    memory: float,
    method: LikelihoodWeighting | None,
) -> OutputWriter:
    """Return a writer of one array, of the most probable codes or of the means."""
    engine = network.engine

    def write_exactly(evidence: Evidence, out: Sequence[Array]) -> None:
        engine.predict_point(evidence, node, out[0])

    write: BlockWriter = write_exactly
    if method is not None:
        write = RowApproximation(network, method).wrap_point_writer(write, node)
    return OutputWriter(
        lambda row_count: [np.empty(row_count, get_column_dtype(network.state_counts[node]))],
        _apply_options(_validate_evidence(write, network), memory),
        lambda sequences: [sequences.predict_point(node, smooth)],
        smooth,
    )


def create_imputation_writer(
    network: CompiledNetwork, joint: bool, memory: float, method: LikelihoodWeighting | None
) -> OutputWriter:
    write: BlockWriter = network.engine.impute_rows
    if joint and not network.structure.lags:
        write = add_mode_search(write, network)
    if method is not None:
        write = RowApproximation(network, method).wrap_imputation_writer(write)

    def impute_sequences(sequences: SequenceQueries) -> Sequence[Array]:
        if joint:
            require_supported({}, Feature.SEQUENCE_INFERENCE, Feature.JOINT_IMPUTATION)
        return sequences.impute_rows()

    return OutputWriter(
        lambda row_count: [*allocate_columns(network.state_counts, row_count).values()],
        _apply_options(_validate_evidence(write, network), memory, joint),
        impute_sequences,
    )


def _validate_evidence(write: BlockWriter, network: CompiledNetwork) -> BlockWriter:
    def validate_and_write(evidence: Evidence, out: Sequence[Array]) -> None:
        network.validate_constants(evidence.columns)
        write(evidence, out)

    return validate_and_write if network.constants else write


def _apply_options(write: BlockWriter, memory: float, joint: bool = False) -> BlockWriter:
    options = build_inference_options(memory, joint)
    return lambda evidence, out: write(evidence._replace(options=options), out)


def index_by_node(network: CompiledNetwork, arrays: Sequence[Array]) -> dict[Name, Array]:
    """Return `arrays`, which are in topological order, in the order of the structure's nodes."""
    by_node = dict(zip(network.state_counts, arrays, strict=True))
    return {node: by_node[node] for node in network.structure.nodes}


def to_score_columns(network: CompiledNetwork, arrays: Sequence[Array]) -> ArrowColumns:
    terms = index_by_node(network, arrays[1:]) if len(arrays) > 1 else {}
    columns = {"log_likelihood": arrays[0], **{f"log_likelihood_{x}": terms[x] for x in terms}}
    return {name: to_arrow_numbers(values, nullable=False) for name, values in columns.items()}


def to_point_columns(network: CompiledNetwork, node: Name, arrays: Sequence[Array]) -> ArrowColumns:
    return {"prediction": network.to_arrow_column(node, arrays[0])}


def to_posterior_columns(
    network: CompiledNetwork, node: Name, arrays: Sequence[Array]
) -> ArrowColumns:
    (posteriors,) = arrays
    if node not in network.states:
        means, variances = map(to_arrow_numbers, posteriors.T)
        return {"prediction": means, "variance": variances}
    dtype: np.dtype = np.dtype(get_column_dtype(network.state_counts[node]))
    codes = select_most_probable(posteriors).astype(dtype)
    by_state = zip(network.states[node], posteriors.T, strict=True)
    return {
        "prediction": network.to_arrow_column(node, codes),
        **{f"probability_{state}": to_arrow_numbers(values) for state, values in by_state},
    }


def to_imputed_columns(network: CompiledNetwork, arrays: Sequence[Array]) -> ArrowColumns:
    columns = index_by_node(network, arrays)
    return {node: network.to_arrow_column(node, values) for node, values in columns.items()}
