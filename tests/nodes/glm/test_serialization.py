"""GLM nodes in files, text and plots, and the input that they reject."""

import numpy as np
import pytest

import fastbn as fb
from fastbn.learning import optimization
from tests.nodes.glm.cases import (
    NODE_TYPES,
    STRUCTURE,
    assert_same_terms,
    build_structure,
    sample_frame,
)

FRAME = sample_frame(400)
PRIOR = [fb.Normal(0, 9), fb.BDeu(1), fb.BGe()]


@pytest.fixture(scope="module")
def network():
    return fb.fit(STRUCTURE, FRAME)


@pytest.mark.parametrize("options", [{}, {"prior": PRIOR, "method": fb.MCMC(300, 0)}])
def test_save_and_load_round_trip(tmp_path, options):
    network = fb.fit(STRUCTURE, FRAME, **options)
    fb.save(network, tmp_path / "glm.fbn")
    loaded = fb.load(tmp_path / "glm.fbn")
    assert_same_terms(loaded, network, rtol=0)
    assert (loaded.structure, repr(loaded)) == (STRUCTURE, repr(network))
    assert loaded.report.to_dict() == network.report.to_dict()
    assert np.array_equal(loaded.log_likelihood(FRAME), network.log_likelihood(FRAME))
    criterion = options.get("prior", "bic")
    assert fb.score(loaded.statistics, criterion) == fb.score(network.statistics, criterion)


def test_given_parameters_are_saved_only_as_fbn(network, tmp_path):
    (sampled,) = fb.fit(STRUCTURE, FRAME, prior=PRIOR).posterior_networks(1, seed=0)
    fb.save(sampled, tmp_path / "sampled.fbn")
    loaded = fb.load(tmp_path / "sampled.fbn")
    assert all(np.array_equal(loaded[x].term_values, sampled[x].term_values) for x in NODE_TYPES)
    with pytest.raises(fb.FormatError, match=r"\.fbn"):
        fb.save(network, tmp_path / "glm.net")


def test_text_frames_and_plots(network):
    lines = repr(network["s"]).splitlines()
    assert lines[0] == "Logistic(s | a, x, many, z)"
    assert lines[-1] == "  (log-odds against 0; 400 rows)"
    frame = network["s"].to_frame(counts=True, interval=0.9)
    assert [*frame] == ["s", "term", "estimate", "standard_error", "count", "low", "high"]
    assert frame.set_index(["s", "term"]).estimate[2, "x"] == network["s"].coefficients[1, 2]
    assert "a=q" in network._repr_html_()
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    network["k"].plot(axes)
    assert np.array_equal(axes.lines[-1].get_xdata(), network["k"].term_values[0])


def test_statistics_reject_addition_scaling_and_another_prior(network):
    statistics = network.statistics
    for operation in (lambda: statistics + statistics, lambda: 2 * statistics):
        with pytest.raises(fb.DataError, match=r"GLM nodes .* with adding"):
            operation()
    with pytest.raises(fb.DataError, match=r"GLM nodes .* updating"):
        network.update(FRAME)
    with pytest.raises(fb.PriorError, match="needs the rows again"):
        fb.score(statistics, PRIOR)
    with pytest.raises(fb.PriorError, match="takes a Normal prior"):
        fb.fit(STRUCTURE, FRAME, prior={"y": fb.BDeu(1)})


def test_one_shot_and_changing_sources_are_rejected(monkeypatch):
    batches = iter([FRAME])
    with pytest.raises(fb.DataError, match="read only once"):
        fb.fit(STRUCTURE, batches)
    assert next(batches) is FRAME

    class ShrinkingSource:
        rows = len(FRAME)

        def __iter__(self):
            self.rows -= 1
            yield FRAME[: self.rows]

    monkeypatch.setattr(optimization, "MAX_CACHE_BYTES", 0)
    with pytest.raises(fb.DataError, match="must not change"):
        fb.fit(STRUCTURE, ShrinkingSource())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": -1}, "'k' has -1 in row 0.*from 0 up"),
        ({"k": 0.5}, "'k' has 0.5 in row 0"),
        ({"b": 3, "n": 2}, "'b' has 3 in row 0.*from 0 to 2"),
        ({"n": np.inf}, "'n' has inf in row 0"),
        ({"y": "yes"}, "two or more states"),
        ({"n": np.nan}, "No row has weight and a value for 'b'"),
    ],
)
def test_invalid_responses_are_rejected(change, message):
    with pytest.raises(fb.DataError, match=message):
        fb.fit(STRUCTURE, FRAME.assign(**change))


def test_invalid_structures_are_rejected():
    with pytest.raises(fb.StructureError, match="3,000 coefficients"):
        fb.fit(build_structure(fb.Logistic(), discrete=["many"], states={"many": 3000}), FRAME)
    with pytest.raises(fb.StructureError, match=r"GLM nodes \('y'\) with lags"):
        fb.Structure({"y": [fb.Lag("y")]}, nodes={"y": NODE_TYPES["y"]})
    with pytest.raises(fb.StructureError, match="'n' must be another column"):
        fb.Structure("[n][b]", nodes={"b": fb.Binomial("n")})
    with pytest.raises(fb.StructureError, match="must be a NodeType, such as Logistic"):
        fb.Structure("[y]", nodes={"y": "logistic"})


def test_many_discrete_parents_need_no_table():
    data = np.random.default_rng(0).integers(2, size=(2000, 41))
    structure = fb.Structure({40: range(40)}, nodes={40: fb.Logistic()})
    network = fb.fit(structure, data)
    assert network.statistics.tables.stored_cell_count < 200
    assert network.predict_proba(data, 40).mean(axis=0) == pytest.approx(network[40].counts / 2000)


def test_unsupported_operations_name_the_node_type(network, tmp_path):
    with pytest.raises(fb.StructureError, match=r"GLM nodes .* with compare.* to_frame"):
        fb.compare(network, network)
    count = fb.fit(fb.Structure({"y": []}, nodes={"y": fb.Poisson()}), {"y": [1, 2]})
    with pytest.raises(fb.FormatError, match="'y' is a Poisson node"):
        fb.save(count, tmp_path / "count.bif")
