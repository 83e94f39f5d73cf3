"""Runs PyBNesian and hmmlearn in their own interpreter, for `pybnesian_client`.

It does not import fastbn. Each pickled request on standard input gets one pickled response on
standard output.
"""

import pickle
import sys
import time
from functools import partial

import pandas  # noqa: F401  (pyarrow would import it during the first timed call.)
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pybnesian


def read_batch(graph, source):
    """Return a batch, a table or a Parquet path as the single batch that PyBNesian requires."""
    if isinstance(source, str):
        source = pyarrow.parquet.read_table(source, read_dictionary=[*graph["states"]])
    return source.combine_chunks().to_batches()[0] if isinstance(source, pa.Table) else source


def restore_dictionaries(graph, batch):
    """PyBNesian scores only the dictionaries that it was fitted to, which Parquet does not keep."""
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    for node, states in graph["states"].items():
        lookup = [*map(states.index, columns[node].dictionary.to_pylist())]
        if lookup != [*range(len(states))] or columns[node].type.index_type != pa.int8():
            indices = pa.array(lookup, pa.int8()).take(columns[node].indices)
            columns[node] = pa.DictionaryArray.from_arrays(indices, states, safe=False)
    return pa.record_batch(columns)


def prepare_fit(graph, source):
    nodes, edges, continuous = graph["nodes"], graph["edges"], graph["continuous"]
    if not continuous:
        create_model = partial(pybnesian.DiscreteBN, nodes, edges)
    elif len(continuous) == len(nodes):
        create_model = partial(pybnesian.GaussianNetwork, nodes, edges)
    else:
        gaussian, discrete = pybnesian.LinearGaussianCPDType(), pybnesian.DiscreteFactorType()
        node_types = [(node, gaussian if node in continuous else discrete) for node in nodes]
        create_model = partial(pybnesian.CLGNetwork, nodes, edges, node_types)

    def fit_model():
        model = create_model()
        model.fit(read_batch(graph, source))
        return model

    return fit_model


def prepare_chunked_fit(graph, batch, chunk_rows):
    return prepare_fit(graph, pa.Table.from_batches(pa.table(batch).to_batches(chunk_rows)))


def prepare_score(graph, training_batch, source):
    model = prepare_fit(graph, training_batch)()
    if isinstance(source, str):
        return lambda: model.logl(restore_dictionaries(graph, read_batch(graph, source)))
    return partial(model.logl, restore_dictionaries(graph, source))


def prepare_sample(graph, training_batch, row_count):
    return partial(prepare_fit(graph, training_batch)().sample, row_count, 0)


def prepare_pc(graph, batch):
    """With `use_sepsets`, it runs no further tests to direct the edges, like fastbn."""
    create_test = pybnesian.LinearCorrelation if graph["continuous"] else pybnesian.ChiSquare
    return lambda: pybnesian.PC().estimate(create_test(batch), use_sepsets=True)


def prepare_hill_climbing(graph, batch):
    """The call returns the edges. Without `epsilon`, it can reverse one edge forever."""
    model_type = pybnesian.GaussianNetworkType if graph["continuous"] else pybnesian.DiscreteBNType
    options = {"score": "bic", "operators": ["arcs"], "epsilon": 1e-6}
    return lambda: pybnesian.hc(batch, bn_type=model_type(), **options).arcs()


def prepare_hmmlearn(graph, method, parameters, values, lengths, iteration_count):
    """A fit has no prior, starts from `parameters`, and returns the same attributes."""
    from hmmlearn import hmm

    def run_method():
        options = {"implementation": "scaling", "n_iter": iteration_count, "tol": -float("inf")}
        options |= {"n_components": len(parameters["startprob_"]), "init_params": ""}
        if graph["continuous"]:
            model = hmm.GaussianHMM(covars_prior=0, **options)
        else:
            model = hmm.CategoricalHMM(n_features=len(graph["states"]["y"]), **options)
        for name, array in parameters.items():
            setattr(model, name, array.copy())
        result = getattr(model, method)(values[:, None], lengths)
        return {name: getattr(model, name) for name in parameters} if method == "fit" else result

    return run_method


def run_timed(call, needs_result):
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    return result if needs_result else None, seconds


def serve_requests():
    tasks = {
        "fit": prepare_fit,
        "chunked fit": prepare_chunked_fit,
        "score": prepare_score,
        "sample": prepare_sample,
        "pc": prepare_pc,
        "hmmlearn": prepare_hmmlearn,
        "hill climbing": prepare_hill_climbing,
    }
    calls = {}
    while sys.stdin.buffer.peek(1):
        action, call_id, arguments, released_ids = pickle.load(sys.stdin.buffer)
        for released_id in released_ids:
            calls.pop(released_id, None)
        response = None
        if action == "run":
            response = run_timed(calls[call_id], needs_result=arguments)
        elif action == "version":
            response = pybnesian.__version__
        else:
            calls[call_id] = tasks[action](*arguments)
        pickle.dump(response, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve_requests()
