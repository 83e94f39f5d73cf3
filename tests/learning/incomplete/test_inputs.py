"""The iterative methods on each type of source, and the inputs that they reject."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from tests.inference.brute_force import generate_network
from tests.learning.incomplete.oracle import (
    create_fixed_em,
    flatten_parameters,
    sample_incomplete_rows,
)

pytestmark = pytest.mark.filterwarnings("ignore:The chains")

SMALL = {"a": [0, 0, 1, 1, None], "b": [0, None, 1, 0, 1]}
PRIOR = [fb.BDeu(2), fb.BGe()]


def generate_labelled_rows(continuous, rows=3000, missing=0.2):
    """Return a structure without states, and a frame whose last row has a new state."""
    truth = generate_network(5, 4, continuous)
    frame = pd.DataFrame(sample_incomplete_rows(truth, rows, missing, 0))
    for node in truth.structure.states:
        frame[node] = frame[node].map(dict(enumerate("zyxw")))
    frame.loc[rows - 1, next(iter(truth.structure.states))] = "late"
    frame["w"] = np.random.default_rng(0).integers(1, 4, rows)
    return fb.Structure(truth.structure.parents, continuous=truth.structure.continuous), frame


@pytest.mark.parametrize("memory", [0, 2**28])
@pytest.mark.parametrize(("continuous", "missing"), [(0, 0.2), (2, 0.2), (2, 0.02)])
def test_files_and_streams_give_the_fit_of_a_frame(tmp_path, continuous, missing, memory):
    structure, frame = generate_labelled_rows(continuous, missing=missing)
    options = {"weights": "w", "prior": PRIOR}
    start = fb.fit(structure, frame, **options)
    expected = fb.fit(structure, frame, method=create_fixed_em(3, start=start), **options)
    chunks = [frame[offset : offset + 1000] for offset in range(0, len(frame), 1000)]
    for index, chunk in enumerate(chunks):
        chunk.to_csv(tmp_path / f"{index}.csv", index=False)
        chunk.to_parquet(tmp_path / f"{index}.parquet")
    streams = [iter(chunks)] if memory else []
    for data in [tmp_path / "*.csv", tmp_path / "*.parquet", chunks, *streams]:
        actual = fb.fit(
            structure, data, method=create_fixed_em(3, start=start, memory=memory), **options
        )
        assert_allclose(flatten_parameters(actual), flatten_parameters(expected), atol=1e-10)
        assert_allclose(actual.report.trace, expected.report.trace)
        assert actual.report.rows_read == len(frame)


class CountingBatches:
    """Batches that count how often they are read, and may shrink."""

    def __init__(self, frame, shrinks=False):
        self.frame, self.shrinks, self.reads = frame, shrinks, 0

    def __iter__(self):
        self.reads += 1
        return iter([self.frame[self.reads * self.shrinks * 100 :]])


def test_rows_are_read_again_only_if_they_do_not_fit():
    structure, frame = generate_labelled_rows(2)
    cached, reread = CountingBatches(frame), CountingBatches(frame)
    first = fb.fit(structure, cached, method=create_fixed_em(5))
    second = fb.fit(structure, reread, method=create_fixed_em(5, memory=1000))
    assert cached.reads == 1
    assert reread.reads > 5
    assert np.array_equal(flatten_parameters(first), flatten_parameters(second))
    with pytest.raises(fb.DataError, match="changed during the fit"):
        fb.fit(structure, CountingBatches(frame, shrinks=True), method=create_fixed_em(5, memory=0))
    with pytest.raises(fb.DataError, match=r"read only once.*memory="):
        fb.fit(structure, iter([frame]), method=create_fixed_em(5, memory=1000))


@pytest.mark.parametrize("continuous", [0, 2])
@pytest.mark.parametrize(
    "method",
    [
        create_fixed_em(2),
        fb.MeanField(max_iterations=2, tolerance=0),
        fb.Gibbs(4, chains=1, warmup=0),
    ],
    ids=["EM", "MeanField", "Gibbs"],
)
@pytest.mark.usefixtures("shared_blocks")
def test_chunked_rows_give_identical_bits_for_any_thread_count(method, continuous):
    truth = generate_network(5, 8, continuous)
    columns = sample_incomplete_rows(truth, 70_000, 0.2, 0, truth.structure.states)
    one, three = (
        fb.fit(truth.structure, columns, prior=PRIOR[: 1 + continuous], method=method, threads=n)
        for n in (1, 3)
    )
    assert np.array_equal(flatten_parameters(one), flatten_parameters(three))
    assert one.report.trace == three.report.trace


def test_category_order_and_unknown_label_counts_are_preserved():
    frame = pd.DataFrame({"a": pd.Categorical([*"yyxx", None], [*"yxw"]), "b": [0, 7, 1, 0, 1]})
    structure = fb.Structure("[a][b|a]", states={"b": 2})
    fitted = fb.fit(structure, frame, unknown="missing", method=fb.EM())
    assert fitted["a"].states == (*"yxw",)
    assert_allclose(fitted["a"].table, [0.4, 0.6, 0], atol=1e-4)
    assert fitted.report.skipped == {"b": 1}


def test_sparse_family_must_be_complete():
    parents = [f"p{index}" for index in range(30)]
    codes = np.random.default_rng(0).integers(2, size=(31, 5))
    columns = dict(zip([*parents, "sparse"], codes.tolist(), strict=True)) | SMALL
    graph = {**dict.fromkeys(parents, ()), "sparse": parents, "a": [], "b": ["a"]}
    structure = fb.Structure(graph, states=dict.fromkeys(graph, 2))
    fitted = fb.fit(structure, columns, method=fb.EM())
    assert fitted["a"].table[0] == pytest.approx(0.4, abs=1e-4)
    assert fitted.report.trace[-1] == pytest.approx(fitted.log_likelihood(columns).sum())
    with pytest.raises(fb.StructureError, match=r"2\*\*22 numbers or more \('sparse'\)"):
        fb.fit(structure, columns | {"p3": [0, 1, None, 0, 1]}, method=fb.EM())


def test_complete_lagged_family_is_counted_once():
    graph = {"a": [], "b": ["a"], "c": [fb.Lag("c")]}
    columns = SMALL | {"c": [0, 1, 1, 0, 1], "id": [1, 1, 1, 2, 2]}
    fitted = fb.fit(graph, columns, sequence="id", method=fb.EM())
    default_fit = fb.fit(graph, columns, sequence="id")
    assert fitted["a"].table[0] == pytest.approx(0.4, abs=1e-4)
    assert_allclose(fitted["c"].table, default_fit["c"].table)
    assert_allclose(fitted.initial["c"].table, default_fit.initial["c"].table)
    bayesian = {"method": fb.MeanField(), "prior": fb.BDeu(1)}
    with pytest.raises(fb.DataError, match="with lags with data that can be read only once"):
        fb.fit(graph, iter([columns]), sequence="id", **bayesian)
    with pytest.raises(fb.StructureError, match=r"missing values or absent steps \('c'\)"):
        fb.fit(graph | {"c": [fb.Lag("b")]}, columns, sequence="id", **bayesian)


def test_glm_family_must_be_complete():
    structure = fb.Structure("[a][b|a][x][c|x]", continuous=["x"], nodes={"c": fb.Logistic()})
    columns = SMALL | {"x": [0.1, 2, -1, 0.5, 1], "c": [0, 1, 1, 0, 1]}
    fitted = fb.fit(structure, columns, method=fb.EM())
    assert fitted["a"].table[0] == pytest.approx(0.4, abs=1e-4)
    assert_allclose(fitted["c"].coefficients, fb.fit(structure, columns)["c"].coefficients)
    assert fitted.report.trace[-1] == pytest.approx(fitted.log_likelihood(columns).sum())
    structure = fb.Structure("[a][b|a]", nodes={"b": fb.Logistic()})
    with pytest.raises(fb.StructureError, match=r"GLM nodes \('b'\).*missing values"):
        fb.fit(structure, SMALL, method=fb.EM())
    with pytest.raises(fb.StructureError, match=r"GLM nodes \('b'\) with MeanField or Gibbs"):
        fb.fit(structure, SMALL, method=fb.Gibbs(), prior=fb.BDeu(1))


def test_expected_statistics_reject_updates_and_scores():
    fitted = fb.fit("[a][b|a]", SMALL, method=fb.EM())
    default_fit, imputed = (
        fb.summarize("[a][b|a]", SMALL),
        pickle.loads(pickle.dumps(fitted)).statistics,
    )
    for call in (
        lambda: fitted.update(SMALL),
        lambda: default_fit + imputed,
        lambda: 0.5 * imputed,
    ):
        with pytest.raises(fb.DataError, match=r"EM\(\) and this network as its start"):
            call()
    with pytest.raises(fb.DataError, match="log_likelihood"):
        fb.score(imputed, "bic")
    assert_allclose(flatten_parameters(fb.estimate(imputed)), flatten_parameters(fitted))


def test_a_hidden_node_needs_states_and_a_method():
    structure = fb.Structure("[h][a|h][b|h]", hidden={"h": ["x", "y"]})
    assert structure == fb.Structure(structure.parents, states={"h": [*"xy"]}, hidden=["h"])
    assert structure != fb.Structure(structure, hidden=[])
    assert pickle.loads(pickle.dumps(structure)).hidden == ("h",)
    with pytest.raises(fb.StructureError, match=r"hidden nodes \('h'\).*method=EM"):
        fb.fit(structure, SMALL)
    with pytest.raises(fb.StructureError, match=r"hidden=\{'h': 2\}"):
        fb.Structure("[h][a|h]", hidden=["h"])
    with pytest.raises(fb.StructureError, match="only a discrete node"):
        fb.Structure("[h][a|h]", continuous=True, hidden=["h"])
    with pytest.raises(fb.StructureError, match="hidden names 'g'"):
        fb.Structure("[h][a|h]", hidden=["g"])


ONE = fb.Dirichlet(1)
OTHER_STATES = fb.Network.from_tables("[a][b|a]", {"a": [1], "b": [[0.5, 0.5]]})
OTHER_GRAPH = fb.Network.from_tables("[a][b]", {"a": [0.5, 0.5], "b": [0.5, 0.5]})


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"method": fb.MeanField()}, fb.PriorError, "MeanField needs a prior"),
        ({"method": fb.Gibbs(), "prior": {"a": ONE}}, fb.PriorError, "'b' have none"),
        ({"method": fb.Gibbs(), "prior": ONE, "point": "mode"}, ValueError, "pass method=EM"),
        ({"method": fb.Gibbs(), "prior": ONE, "weights": [0.5] * 5}, fb.DataError, "fractional"),
        ({"method": fb.Gibbs(10**8), "prior": ONE}, fb.StructureError, "fewer draws"),
        ({"method": fb.EM(), "interventions": "a"}, fb.DataError, "combine interventions"),
        ({"method": fb.EM(), "weights": [0] * 5}, fb.DataError, "No row|no rows"),
        ({"method": fb.EM({"a": [1, 0]})}, fb.DataError, "probability of zero"),
        ({"method": fb.EM({"c": [1, 0]})}, fb.StructureError, "start names 'c'"),
        ({"method": fb.EM({"b": [0.5, 0.5]})}, fb.StructureError, "has the shape"),
        ({"method": fb.EM(OTHER_STATES)}, fb.StructureError, "Declare the same states"),
        ({"method": fb.EM(OTHER_GRAPH)}, fb.StructureError, r"have the parents \['a'\]"),
    ],
)
def test_invalid_arguments_are_rejected(options, error, text):
    with pytest.raises(error, match=text):
        fb.fit("[a][b|a]", SMALL, **options)


def test_error_names_continuous_nodes_that_cannot_be_imputed():
    structure = fb.Structure("[a][b|a]", continuous=["b"])
    for method in (fb.MeanField(), fb.Gibbs()):
        with pytest.raises(fb.StructureError, match=r"missing continuous values \('b'\).*EM\(\)"):
            fb.fit(structure, SMALL, method=method, prior=PRIOR)
    with pytest.raises(fb.DataError, match="No row has a value for 'b'"):
        fb.fit(structure, SMALL | {"b": [np.nan] * 5}, method=fb.EM())


def test_error_names_a_row_of_excessive_treewidth():
    roots = [f"r{index}" for index in range(30)]
    graph = {f"{a}{b}": [a, b] for a in roots for b in roots if a < b} | dict.fromkeys(roots, ())
    columns = {node: [0, 1, 0, None if node in roots else 1] for node in graph}
    with pytest.raises(fb.DataError, match="In row 3, 30 unknown nodes"):
        fb.fit(graph, columns, method=fb.EM())


@pytest.mark.parametrize(
    "options", [{"max_iterations": 0}, {"restarts": 1.5}, {"tolerance": -1}, {"memory": None}]
)
def test_error_names_an_invalid_option(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fb.EM(**options)


def test_progress_shows_the_objective(capsys):
    fb.fit("[a][b|a]", SMALL, method=create_fixed_em(3))
    assert not capsys.readouterr().err
    fb.fit("[a][b|a]", SMALL, method=create_fixed_em(3), progress=True)
    assert "EM: 3 iterations" in capsys.readouterr().err


@pytest.mark.parametrize("wrap", [lambda x: [x[:9], x[9:]], lambda x: iter([x]), fb.Csv])
def test_any_2d_array_may_omit_a_hidden_node(wrap):
    structure = fb.Structure("[a|h][h][b|h]", hidden={"h": 2})
    full = np.random.default_rng(0).integers(2, size=(40, 3))
    columns = {"a": full[:, 0], "b": full[:, 2]}
    network = fb.fit(structure, columns, method=create_fixed_em(3))
    for array in (full, full[:, ::2]):
        fitted = fb.fit(structure, wrap(array), method=create_fixed_em(3, start=network))
        expected = fb.fit(structure, columns, method=create_fixed_em(3, start=network))
        assert_allclose(flatten_parameters(fitted), flatten_parameters(expected))
        assert_allclose(network.log_likelihood(wrap(array)), network.log_likelihood(columns))
    for array in (full, full[:, ::2], full[:, :1]):
        actual = network.predict_proba(wrap(array), "b")
        assert_allclose(actual, network.predict_proba(columns, "b"))
    (batch,) = network.predict_batches(wrap(full), "b", keep="h")
    assert batch["h"].to_pylist() == full[:, 1].tolist()
