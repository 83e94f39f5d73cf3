"""The moment kernel, its merges and its regressions against the oracle."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastbn as fb
from fastbn._native import moments
from fastbn._native.columns import Families, InvalidBatchError, Tabulation
from fastbn.statistics.moments import MomentArray
from tests.native import oracle

seeds = st.integers(0, 2**32 - 1)


def accumulate_family(codes, sizes, values, weights=None):
    family = (range(len(codes)), range(len(values)))
    families = Families([family], len(codes), len(values))
    tabulation = Tabulation(families, len(values[0]), codes, sizes, values, weights)
    moments.accumulate_moments(tabulation)
    return MomentArray(tabulation.cells.reshape(int(np.prod(sizes)), -1), len(values))


def assert_moments_equal(moment_array, row, columns, weights):
    weight, mean, scatter = oracle.compute_moments(columns, weights)
    scale = np.sqrt(np.diag(scatter))
    assert moment_array.weight[row] == pytest.approx(weight, rel=1e-12)
    assert_allclose(moment_array.mean[row], mean, rtol=1e-12, atol=1e-12)
    error = moment_array.factor[row].T @ moment_array.factor[row] - scatter
    assert (np.abs(error) <= 1e-11 * np.outer(scale, scale) + 1e-25).all()
    assert not np.tril(moment_array.factor[row], -1).any()


@settings(max_examples=150)
@given(
    seeds,
    st.sampled_from([0, 1, 2, 7, 511, 513, 4096, 8192, 8209, 17_000]),
    st.integers(1, 13),
    st.sampled_from([[], [], [1], [3], [2, 5], [300]]),
    st.sampled_from([0, 0, 0.001, 0.1]),
    st.booleans(),
    st.booleans(),
)
def test_moments_equal_the_oracle(seed, row_count, width, sizes, missing_rate, weighted, collinear):
    generator = np.random.default_rng(seed)
    matrix = generator.normal(size=(width, row_count)) + generator.normal(0, 100, (width, 1))
    if collinear:
        matrix[width // 2] = matrix[0] + 1e-5 * matrix[width // 2]
    matrix[generator.random(matrix.shape) < missing_rate] = np.nan
    values = [column.astype(generator.choice(["f4", "f8"])) for column in matrix]
    codes = [generator.integers(-1, n, row_count).astype("i1" if n < 128 else "i4") for n in sizes]
    weights = (
        generator.integers(3, size=row_count) * generator.random(row_count) if weighted else None
    )
    moment_array = accumulate_family(codes, sizes, values, weights)

    for row, configuration in zip(range(10), np.ndindex(*sizes), strict=False):
        is_selected = np.ones(row_count, bool)
        for column, code in zip(codes, configuration, strict=True):
            is_selected &= column == code
        selected_weights = weights[is_selected] if weighted else None
        assert_moments_equal(
            moment_array, row, [column[is_selected] for column in values], selected_weights
        )
    complete = np.all(
        [np.ones(row_count), *(x >= 0 for x in codes), *(x == x for x in values)], axis=0
    )
    assert moment_array.row_counts.sum() == (complete & (weights != 0)).sum()
    pooled_weights = (weights if weighted else 1.0) * complete
    assert_moments_equal(moment_array.merge_all(), 0, values, pooled_weights)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("missing_rate", [0, 0.1])
def test_each_variant_for_small_families_equals_the_oracle(dtype, weighted, missing_rate):
    generator = np.random.default_rng(0)
    matrix = generator.normal(5, 2, (5, 1003)).astype(dtype)
    matrix[generator.random(matrix.shape) < missing_rate] = np.nan
    weights = generator.integers(3, size=1003) * generator.random(1003) if weighted else None
    for width in range(1, 6):
        values = [*matrix[:width]]
        moment_array = accumulate_family([], [], values, weights)
        assert_moments_equal(moment_array, 0, values, weights)
        is_included = ~np.isnan(values).any(axis=0) & (weights != 0)
        assert moment_array.row_counts[0] == is_included.sum()


@pytest.mark.parametrize("width", [1, 3, 6])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_a_row_of_weight_zero_may_have_any_value(width, value):
    matrix, weights = np.random.default_rng(0).normal(size=(width, 100)), np.ones(100)
    matrix[-1, 5], weights[5] = value, 0
    moment_array = accumulate_family([], [], [*matrix], weights)
    assert_moments_equal(moment_array, 0, [*np.delete(matrix, 5, axis=1)], None)


@settings(max_examples=40)
@given(seeds, st.sampled_from([20, 9000, 17_000]), st.integers(1, 6), st.booleans(), st.booleans())
def test_marginals_include_the_rows_that_a_family_omits(seed, row_count, width, coded, weighted):
    generator = np.random.default_rng(seed)
    matrix = generator.normal(1e3, 1, (width, row_count))
    codes = [generator.integers(2, size=row_count, dtype=np.int8)] if coded else []
    for _ in range(generator.integers(3)):
        column = [*matrix, *codes][generator.integers(width + coded)]
        column[generator.integers(row_count)] = -1 if column.dtype == np.int8 else np.nan
    weights = generator.random(row_count) if weighted else None
    families = Families([(range(coded), range(width))], len(codes), width)
    tabulation = Tabulation(families, row_count, codes, [2] * coded, [*matrix], weights)
    marginals = np.zeros((width, 5))
    moments.accumulate_moments(tabulation, None, marginals)
    moments.complete_marginals(tabulation, marginals, weights.sum() if weighted else row_count)
    assert_moments_equal(MomentArray(marginals, 1), width - 1, [matrix[-1]], weights)
    assert not marginals[:-1].any()


@given(seeds, st.sampled_from([1, 600, 5000]), st.sampled_from([[], [2]]), st.booleans())
def test_infinity_is_rejected_even_in_an_incomplete_row(seed, row_count, sizes, is_incomplete):
    generator = np.random.default_rng(seed)
    values, row = generator.normal(size=(2, row_count)), generator.integers(row_count)
    codes = [generator.integers(-1, size, row_count, np.int8) for size in sizes]
    values[:, row] = np.nan if is_incomplete else 0, generator.choice([np.inf, -np.inf])
    with pytest.raises(InvalidBatchError):
        accumulate_family(codes, sizes, [*values])


def test_an_out_of_range_code_is_rejected():
    with pytest.raises(InvalidBatchError):
        accumulate_family([np.array([0, 2], np.int8)], [2], [np.zeros(2)])


@pytest.mark.usefixtures("shared_blocks")
@settings(max_examples=12)
@given(seeds, st.booleans(), st.sampled_from("CF"))
def test_regressions_equal_the_oracle_for_any_thread_count(seed, weighted, order):
    generator, row_count = np.random.default_rng(seed), 150_000 + seed % 999
    group, x, z = generator.integers(3, size=row_count), *generator.normal(size=(2, row_count))
    y = group + 2 * x - group * z + generator.choice([1, 1e-6]) * generator.normal(size=row_count)
    weights = generator.random(row_count) if weighted else np.ones(row_count)
    structure = fb.Structure("[g][x][z|x][y|x:g:z]", continuous=["x", "y", "z"])
    matrix = np.array(np.transpose([group, x, z, y]), order=order)
    one, *others = (
        fb.fit(structure, matrix, weights=weights if weighted else None, threads=threads)["y"]
        for threads in (1, 2, 5)
    )
    for state in range(3):
        is_selected = group == state
        expected = oracle.fit_regression(
            [x[is_selected], z[is_selected]], y[is_selected], weights[is_selected]
        )
        assert_allclose(one.intercept[state], expected[0], atol=1e-12)
        assert_allclose(one.coefficients[state], expected[1], atol=1e-12)
        assert_allclose(one.variance[state], expected[2], rtol=1e-8)
    for other in others:
        assert other.coefficients.tobytes() == one.coefficients.tobytes()
        assert other.variance.tobytes() == one.variance.tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("row_count", [3, 17, 8192, 20_003])
@pytest.mark.parametrize("weighted", [False, True])
def test_row_major_values_equal_column_major_ones(dtype, row_count, weighted):
    """The only missing value is in the last stripe, so its marginal needs the earlier ones."""
    generator = np.random.default_rng(row_count)
    matrix = generator.normal(size=(row_count, 41)).astype(dtype)
    matrix[-1, 1] = np.nan
    weights = generator.random(row_count) if weighted else None
    graph = {f"x{index}": [f"x{index - 1}"][: index - 1] for index in range(1, 41) if index != 20}
    graph |= {"x21": ["group", "x1", "x2", "x3", "x19"], "group": []}
    structure = fb.Structure(graph, continuous=[node for node in graph if node != "group"])
    group = generator.integers(2, size=row_count)

    def summarize_columns(columns):
        data = {f"x{index}": column for index, column in enumerate(columns)} | {"group": group}
        return fb.summarize(structure, data, weights=weights).tables

    actual, expected = summarize_columns(matrix.T), summarize_columns(matrix.T.copy())
    assert_allclose(actual.cells, expected.cells, rtol=1e-9, atol=1e-7)
    assert_allclose(actual.columns.moments, expected.columns.moments, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
def test_families_that_share_a_sort_equal_separate_ones(weighted):
    """There are more columns than slots for sorted ones, and two stripes."""
    generator, row_count, sizes = np.random.default_rng(0), 9000, [3, 4]
    codes = [generator.integers(-1, size, row_count, dtype=np.int8) for size in sizes]
    values = [*generator.normal(size=(40, row_count))]
    weights = generator.random(row_count) if weighted else None
    axes = [(0,)] * 30 + [(), (0,), (1,), (1,), (0, 1), (1, 0), (0,)]
    families = [(x, generator.permutation(40)[: generator.integers(1, 6)].tolist()) for x in axes]
    tabulation = Tabulation(Families(families, 2, 40), row_count, codes, sizes, values, weights)
    moments.accumulate_moments(tabulation)
    tables = np.split(tabulation.cells, tabulation.offsets[1:-1])
    for (family_axes, columns), table in zip(families, tables, strict=True):
        expected = accumulate_family(
            [codes[axis] for axis in family_axes],
            [sizes[axis] for axis in family_axes],
            [values[column] for column in columns],
            weights,
        )
        assert_allclose(table, expected.cells.ravel(), rtol=1e-9, atol=1e-11)
