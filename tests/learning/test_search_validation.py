"""Cross-validation in which each fold has its own learned graph."""

import numpy as np
import pyarrow as pa
import pytest

import fastbn as fb


@pytest.fixture(scope="module")
def rows():
    generator = np.random.default_rng(0)
    a = generator.integers(3, size=300)
    b = np.where(generator.random(300) < 0.25, a, generator.integers(3, size=300))
    return {
        "a": a,
        "b": np.array(["x", "y", "z"])[b],
        "c": a / 3 + generator.normal(size=300),
        "weight": generator.integers(4, size=300),
        "forced": np.where(generator.random(300) < 0.2, "b", None),
        "week": generator.integers(3, size=300),
    }


@pytest.mark.parametrize("options", [{}, {"weights": "weight"}])
@pytest.mark.parametrize("method", [None, fb.ChowLiu(), fb.PC()])
def test_scores_equal_a_loop_over_the_folds(rows, method, options):
    exclude = ["forced"] if options else ["forced", "weight"]
    search = {"continuous": ["c"], "method": method, **options}
    result = fb.cross_validate_learning(
        rows, folds="week", target="b", prior=fb.BDeu(1), exclude=exclude, **search
    )
    for week in range(3):
        training, test = (
            {name: x[(rows["week"] == week) == is_test] for name, x in rows.items()}
            for is_test in (False, True)
        )
        structure = fb.learn_structure(training, columns=["a", "b", "c"], **search)
        network = fb.fit(structure, training, prior=fb.BDeu(1), **options)
        weights = test["weight"] if options else None
        expected = np.average(network.log_likelihood(test), weights=weights)
        accuracy = np.average(network.predict(test, "b") == test["b"], weights=weights)
        assert result.structures[week] == structure
        assert result.log_likelihood[week] == pytest.approx(expected)
        assert result.accuracy[week] == pytest.approx(accuracy)


@pytest.mark.parametrize("options", [{}, {"sequence": "weight"}, {"interventions": "forced"}])
def test_a_fully_constrained_search_equals_cross_validate(rows, options):
    options = {"folds": 3, "seed": 7, "target": "b", **options}
    expected = fb.cross_validate("[a][b|a]", rows, **options)
    stream = iter(pa.table(rows).to_batches(70))
    result = fb.cross_validate_learning(
        stream, columns=["a", "b"], required=[("a", "b")], **options
    )
    for name, scores in expected.scores.items():
        np.testing.assert_allclose(result.scores[name], scores)


def test_noise_is_not_predictable():
    noise = np.random.default_rng(0).integers(2, size=(120, 60))
    forbidden = [(a, b) for a in range(60) for b in range(1, 60) if a != b]
    search = {"forbidden": forbidden, "penalty": 0.1, "max_parents": 3, "method": fb.HillClimbing()}
    options = {"target": 0, "prior": fb.BDeu(1)}
    biased = fb.cross_validate(fb.learn_structure(noise, **search), noise, **options)
    result = fb.cross_validate_learning(noise, **options, **search)
    assert biased.log_loss.mean() < np.log(2) < result.log_loss.mean()


def test_a_warning_of_the_search_is_emitted_once(rows):
    data = {"a": rows["a"], "id": np.arange(300)}
    with pytest.warns(fb.FitWarning, match="search without fold 0: 'id' has 240 states") as caught:
        fb.cross_validate_learning(data, prior=fb.BDeu(1))
    assert len(caught) == 1


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_search_has_a_held_out_state_only_if_it_is_declared(is_declared):
    generator = np.random.default_rng(0)
    a = generator.integers(2, size=200)
    b = np.where(generator.random(200) < 0.8, a, 1 - a)
    a[:15] = np.arange(2, 17)
    states = {"a": range(17)} if is_declared else None
    result = fb.cross_validate_learning(
        {"a": a, "b": b}, folds=np.arange(200) // 100, states=states, prior=fb.BDeu(1)
    )
    expected = fb.learn_structure({"a": a[100:], "b": b[100:]}, states=states)
    assert result.structures[0] == expected
    assert len(expected.edges) == (0 if is_declared else 1)


def test_each_distinct_warning_of_the_searches_is_emitted(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("fold,a,b\n" + "0,x,u\n0,NA,v\n1,x,NA\n1,y,v\n2,x,u\n2,y,v\n" * 5)
    with pytest.warns(fb.FitWarning) as caught:
        fb.cross_validate_learning(path, folds="fold", prior=fb.BDeu(1))
    assert [str(x.message).partition(" among")[0] for x in caught] == [
        "In the search without fold 0: 'b' has 'NA'",
        "In the search without fold 1: 'a' has 'NA'",
    ]
