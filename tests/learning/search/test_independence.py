"""`check_independence`, against SciPy, least squares and bnlearn's results."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastbn as fb
from fastbn._native import columns
from tests import reference
from tests.learning.search.examples import CONTINUOUS_NODES, remove_values, sample_rows, split_rows

CASES = [
    ("discrete", "g"),
    ("discrete", "chi2"),
    ("gaussian", "fisher_z"),
    ("mixed", "conditional_gaussian"),
]


def compute_residuals(frame, node, predictors):
    design = np.column_stack([np.ones(len(frame)), frame[[*predictors]]])
    return frame[node] - design @ np.linalg.lstsq(design, frame[node])[0]


def compute_log_likelihood(frame, node, predictors, groups):
    total = 0
    for _, group in frame.groupby([*groups]):
        residuals = compute_residuals(group, node, predictors)
        total += stats.norm.logpdf(residuals, scale=residuals.std(ddof=len(predictors) + 1)).sum()
    return total


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(("test", "power"), [("g", 0), ("chi2", 1)])
def test_discrete_tests_match_scipy(monkeypatch, is_sparse, test, power):
    if is_sparse:
        monkeypatch.setattr(columns, "MIN_SPARSE_CELLS", 2)
    frame = pd.DataFrame(sample_rows("discrete", 150))
    results = [
        stats.chi2_contingency(pd.crosstab(x["a"], x["e"]), correction=False, lambda_=power)
        for _, x in frame.groupby(["b", "c"])
    ]
    statistic = sum(result.statistic for result in results)
    actual = fb.check_independence(frame, "a", "e", ["b", "c"], test=test)
    assert actual[:3] == pytest.approx((statistic, 36, stats.chi2.sf(statistic, 36)))
    adjusted = fb.check_independence(frame, "a", "e", ["b", "c"], test=test, adjusted=True)
    assert adjusted.degrees_of_freedom == sum(result.dof for result in results) < 36


@pytest.mark.parametrize("offset", [0, 1e8])
def test_fisher_z_matches_the_correlation_of_residuals(offset):
    frame = pd.DataFrame(sample_rows("gaussian", 200))
    correlation = np.corrcoef([compute_residuals(frame, node, "cd") for node in "ae"])[0, 1]
    statistic = np.arctanh(correlation) * np.sqrt(195)
    actual = fb.check_independence(frame + offset, "a", "e", ["c", "d"], test="fisher_z")
    assert actual[:3] == pytest.approx((statistic, 195, 2 * stats.norm.sf(abs(statistic))), 1e-5)


@pytest.mark.parametrize(
    ("y", "predictors", "groups", "degrees"), [("a", "d", "ab", 18), ("c", "cd", "b", 3)]
)
def test_conditional_gaussian_compares_two_regressions(y, predictors, groups, degrees):
    frame = pd.DataFrame(sample_rows("mixed", 400))
    gain = compute_log_likelihood(frame, "e", predictors, groups)
    gain -= compute_log_likelihood(frame, "e", "d", "b")
    for pair in (("e", y), (y, "e")):
        actual = fb.check_independence(frame, *pair, ["b", "d"], continuous=[*"cde"])
        assert actual[:2] == pytest.approx((2 * gain, degrees))


def test_discrete_parents_are_dependent_given_their_continuous_child():
    rows = sample_rows("mixed")
    assert fb.check_independence(rows, "a", "b", "c", continuous=["c"]).p_value < 1e-9
    rows["c"] = np.random.default_rng(5).normal(size=2000)
    assert fb.check_independence(rows, "a", "b", "c", continuous=["c"]).p_value > 0.01


@pytest.mark.parametrize(("node_types", "test"), CASES)
def test_weights_missing_values_and_streams_match_unweighted_rows(node_types, test):
    def run_test(data, **options):
        continuous = CONTINUOUS_NODES[node_types]
        return fb.check_independence(
            data, "a", "e", ["b", "c"], test=test, continuous=continuous, **options
        )

    rows = remove_values(sample_rows(node_types, 900)) | {"n": np.arange(900) % 3}
    frame = pd.DataFrame(rows).dropna(subset=[*"abce"])
    expected = run_test(frame.loc[frame.index.repeat(frame["n"])])
    assert run_test(iter(split_rows(rows)), weights="n") == pytest.approx(expected)


def test_determined_and_constant_columns_are_independent_of_the_rest():
    rows = sample_rows("gaussian", 100)
    rows |= {"sum": rows["a"] + rows["b"], "copy": rows["a"], "one": np.full(100, 0.1)}

    def run_test(*arguments):
        return fb.check_independence(rows, *arguments, continuous=True)

    assert run_test("sum", "c", ["a", "b"]).p_value == run_test("one", "c").p_value == 1
    assert run_test("a", "copy").p_value == 0
    assert run_test("b", "c", ["a", "copy"]).statistic == pytest.approx(
        run_test("b", "c", "a").statistic * np.sqrt(95 / 96)
    )


def test_a_sparse_table_is_warned_of():
    rows = {"a": np.arange(50), "b": np.arange(50) % 7}
    with pytest.warns(fb.FitWarning, match="294 degrees of freedom but only 50 rows"):
        fb.check_independence(rows, "a", "b")


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("a", "a"), {}, "'a' repeated"),
        (("a", "z"), {}, "no column 'z'"),
        (("a", "c"), {}, r"continuous=\['c'\]"),
        (("a", "b"), {"test": "t"}, "test must be one of"),
        (("a", "c"), {"test": "g", "continuous": ["c"]}, "needs discrete columns"),
        (("a", "c"), {"test": "fisher_z", "continuous": ["c"]}, "needs continuous columns"),
        (("c", "d"), {"continuous": True, "weights": np.arange(50) < 3}, "Too few rows"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        fb.check_independence(sample_rows("mixed", 50), *arguments, **options)


def test_results_match_bnlearn():
    results = reference.read_json("structure", "bnlearn.json")["ci_tests"]
    cases = {name: reference.read_case(name) for name in {x["case"] for x in results}}
    names = {"mi": "g", "x2": "chi2", "zf": "fisher_z", "cor": "fisher_z"}
    for expected in results:
        case, frame = cases[expected["case"]]
        actual = fb.check_independence(
            frame,
            *(expected[key] for key in ("x", "y", "given")),
            test=names.get(expected["test"].removesuffix("-adf"), "conditional_gaussian"),
            continuous=case["continuous"],
            adjusted=expected["test"].endswith("-adf"),
        )
        if expected["test"] == "cor":
            correlation = np.tanh(actual.statistic / np.sqrt(actual.degrees_of_freedom))
            assert correlation == pytest.approx(expected["statistic"])
            assert actual.degrees_of_freedom == expected["df"] - 1
            assert actual.p_value == pytest.approx(expected["p_value"], rel=1e-3)
        else:
            values = [expected[key] for key in ("statistic", "df", "p_value")]
            assert actual[:3] == pytest.approx(values, rel=1e-6, abs=0)
        if "maximum_likelihood_statistic" in expected:
            x, given = expected["x"], expected["given"]
            gain = compute_family_likelihood(frame, x, [*given, expected["y"]], case["continuous"])
            gain -= compute_family_likelihood(frame, x, given, case["continuous"])
            assert 2 * gain == pytest.approx(expected["maximum_likelihood_statistic"], rel=1e-6)


def compute_family_likelihood(frame, node, parents, continuous):
    roots = dict.fromkeys(parents, ())
    scores = [
        fb.score(
            fb.summarize(fb.Structure(graph, continuous=[*{*continuous} & {*graph}]), frame),
            "loglik",
        )
        for graph in (roots | {node: parents}, roots | {node: ()})
    ]
    return scores[0] - scores[1]


def test_configurations_with_a_single_row_do_not_hide_a_dependence():
    """The expected values are those of bnlearn's ci.test without these two rows."""
    case, frame = reference.read_case("clgaussian.test")
    actual = fb.check_independence(frame, "G", "A", [*"BCF"], continuous=case["continuous"])
    assert (*actual[:3], actual.rows) == pytest.approx((17173.84, 48, 0, len(frame) - 2))
