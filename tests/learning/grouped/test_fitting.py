"""Each group's network equals a separate fit, and evaluates that group's rows."""

import pickle
import warnings
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastbn as fb
from fastbn.inference import routing
from tests.learning.grouped.cases import (
    CASES,
    DISCRETE,
    ITERATIVE_CASES,
    LAGGED,
    PRIORS,
    SPARSE_PARENTS,
    Case,
    assert_networks_equal,
    generate_rows,
)

ALL_CASES = CASES | ITERATIVE_CASES
ROWS = generate_rows()
MIXED = CASES["mixed"].build_structure()


def assert_groups_equal(actual, expected):
    assert list(actual) == list(expected)
    for label in expected:
        assert_networks_equal(actual[label], expected[label])


@pytest.mark.parametrize("name", ALL_CASES)
def test_groups_equal_separate_fits(name, tmp_path):
    case = ALL_CASES[name]
    rows, query = case.generate_rows(), case.query_options
    grouped = fb.fit(case.build_structure(), rows, group_by="segment", **case.options)
    fb.save(grouped, tmp_path / "groups.fbn")
    copies = [fb.load(tmp_path / "groups.fbn"), pickle.loads(pickle.dumps(grouped))]
    assert list(grouped) == ["east", "north", "west"]
    target = list(case.graph)[1]
    scores = grouped.log_likelihood(rows, **query)
    terms = grouped.log_likelihood(rows, by_node=True, **query)
    posteriors = np.array(grouped.predict_proba(rows, target, **query))
    predictions = grouped.predict(rows, target, **query)
    imputed = grouped.impute(rows, **query).to_pandas()
    for label, group_rows in rows.groupby("segment"):
        expected = fb.fit(case.build_structure(True), group_rows, **case.options)
        for networks in (grouped, *copies):
            assert_networks_equal(networks[label], expected)
        assert grouped[label].report.rows == pytest.approx(expected.report.rows)
        np.testing.assert_allclose(
            scores[group_rows.index], expected.log_likelihood(group_rows, **query)
        )
        for node, values in expected.log_likelihood(group_rows, by_node=True, **query).items():
            np.testing.assert_allclose(terms[node][group_rows.index], values, atol=1e-9)
        np.testing.assert_allclose(
            posteriors.take(group_rows.index, axis=int(target in "xyz")),
            expected.predict_proba(group_rows, target, **query),
        )
        pd.testing.assert_series_equal(
            pd.Series(predictions[group_rows.index]),
            pd.Series(expected.predict(group_rows, target, **query)),
        )
        pd.testing.assert_frame_equal(
            imputed.loc[group_rows.index].reset_index(drop=True),
            expected.impute(group_rows, **query).to_pandas(),
        )
    for copy in copies:
        np.testing.assert_array_equal(copy.log_likelihood(rows, **query), scores)


@pytest.mark.parametrize("name", CASES)
def test_statistics_add_scale_and_update(name, tmp_path):
    case = CASES[name]
    rows, structure = case.generate_rows(), case.build_structure()
    estimate = {
        x: y for x, y in case.options.items() if x in ("prior", "point", "unbiased", "fixed")
    }
    scan = {x: y for x, y in case.options.items() if x not in estimate} | {"group_by": "segment"}
    is_early = (rows.unit < 40) & (rows.segment != "west")
    early, late = (fb.summarize(structure, rows[x], **scan) for x in (is_early, ~is_early))
    fb.save(late, tmp_path / "late.fbn")
    expected = fb.fit(structure, rows, **scan, **estimate)
    total = sum([early, fb.load(tmp_path / "late.fbn")])
    assert_groups_equal(fb.estimate(total, **estimate), expected)
    assert_networks_equal(expected.pooled, fb.fit(structure, rows, **case.options))

    updated = fb.estimate(early, **estimate).update(rows[~is_early], decay=0.5, new_sequences=True)
    weights = np.where(is_early, 0.5, 1) * (rows.weight if "weights" in scan else 1)
    decayed = fb.fit(structure, rows, **scan | {"weights": weights}, **estimate)
    assert_groups_equal(updated, decayed)
    assert_groups_equal(fb.estimate(np.float64(0.5) * early + late, **estimate), decayed)
    assert updated.report.new_states["segment"] == ["west"]
    assert updated.rows == rows.segment.value_counts().to_dict()


@pytest.mark.parametrize("limits", [{"MAX_PAGE_GROUPS": 7}, {"MAX_CACHED_CELLS": 0}])
def test_routing_does_not_depend_on_pages(limits, monkeypatch):
    rows = CASES["missing"].generate_rows().sample(frac=1, random_state=0)
    grouped = fb.fit(MIXED, rows, group_by="unit", prior=PRIORS)
    expected = grouped.log_likelihood(rows)
    for name, value in limits.items():
        monkeypatch.setattr(routing, name, value)
    np.testing.assert_allclose(grouped.route_by("unit").log_likelihood(rows), expected)


def test_many_small_groups_are_stored_sparsely():
    generator = np.random.default_rng(0)
    rows = {name: generator.integers(20, size=30_000) for name in "ab"}
    rows["customer"] = generator.integers(20_000, size=30_000) * 1_000_003
    grouped = fb.fit("[a][b|a]", rows, group_by="customer", prior=fb.Dirichlet(1))
    assert grouped.statistics.tables.stored_cell_count < 40 * 30_000
    first_rows = {name: column[:50] for name, column in rows.items()}
    scores = grouped.log_likelihood(first_rows)
    for row, label in enumerate(first_rows["customer"][:5]):
        counts = np.ones((20, 20))
        is_member = rows["customer"] == label
        np.add.at(counts, (rows["a"][is_member], rows["b"][is_member]), 1)
        table = counts / counts.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(grouped[label]["b"].table, table)
        a, b = rows["a"][row], rows["b"][row]
        assert scores[row] == pytest.approx(np.log(table[a, b] * grouped[label]["a"].table[a]))


def test_sources_agree(tmp_path):
    rows = ROWS[["segment", "a", "b", "x", "y"]]
    expected = fb.fit(MIXED, rows, group_by="segment")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    rows.to_parquet(tmp_path / "hive", partition_cols=["segment"])
    table = pa.Table.from_pandas(rows)
    categories = pd.CategoricalDtype(["west", "unused", "east", "north"])
    sources = [
        *(tmp_path / "rows.csv", tmp_path / "hive", pl.from_arrow(table)),
        *(iter(table.to_batches(70)), rows.astype({"segment": categories})),
    ]
    for source in sources:
        assert_groups_equal(fb.fit(MIXED, source, group_by="segment"), expected)
    scores = expected.log_likelihood(rows)
    for source in (tmp_path / "rows.csv", iter(table.to_batches(70)), sources[-1]):
        np.testing.assert_allclose(expected.log_likelihood(source), scores)
    np.testing.assert_allclose(expected.log_likelihood(tmp_path / "hive").sum(), scores.sum())
    fb.save(fb.fit(MIXED, sources[-1], group_by="segment"), tmp_path / "model.fbn")
    assert b"unused" not in (tmp_path / "model.fbn").read_bytes()


@pytest.mark.parametrize("labels", [(7, 300), (date(2026, 1, 1), date(2026, 2, 1)), (False, True)])
def test_labels_keep_their_type(labels, tmp_path):
    rows = pd.DataFrame({"key": [*labels, labels[1]], "a": ["u", "u", "v"]})
    fb.save(fb.fit("[a]", rows, group_by="key"), tmp_path / "model.fbn")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    grouped = fb.load(tmp_path / "model.fbn").update(tmp_path / "rows.csv")
    assert [(x, type(x)) for x in grouped] == [(x, type(x)) for x in labels]
    assert grouped[str(labels[1])]["a"].counts.tolist() == [2, 2]
    assert np.exp(grouped.log_likelihood(tmp_path / "rows.csv")).tolist() == [1, 0.5, 0.5]


def test_coded_data_does_not_code_the_group():
    rows = fb.Coded({"key": np.array([1, 2, 2]), "a": np.array([0, 0, 1])})
    grouped = fb.fit(fb.Structure("[a]", states={"a": ["u", "v"]}), rows, group_by="key")
    assert np.exp(grouped.log_likelihood(rows)).tolist() == [1, 0.5, 0.5]


def test_group_may_be_a_node():
    grouped = fb.fit(DISCRETE, ROWS, group_by="b")
    for label, group_rows in ROWS.groupby("b"):
        expected = fb.fit(CASES["discrete"].build_structure(True), group_rows)
        assert_networks_equal(grouped[label], expected)
        np.testing.assert_allclose(
            grouped.log_likelihood(ROWS)[group_rows.index], expected.log_likelihood(group_rows)
        )
    pooled = fb.fit(DISCRETE, ROWS).predict_proba(ROWS, "b")
    np.testing.assert_allclose(grouped.predict_proba(ROWS, "b"), pooled)
    with pytest.raises(fb.DataError, match="'x', which is a continuous node"):
        fb.fit(MIXED, ROWS, group_by="x")


def test_labels_may_be_an_array():
    grouped = fb.fit(MIXED, ROWS, group_by=ROWS.segment.to_numpy())
    expected = fb.fit(MIXED, ROWS, group_by="segment")
    assert_groups_equal(grouped, expected)
    with pytest.raises(fb.DataError, match="route_by"):
        grouped.log_likelihood(ROWS)
    scores = grouped.route_by(ROWS.segment.to_numpy()).log_likelihood(ROWS)
    np.testing.assert_allclose(scores, expected.log_likelihood(ROWS))
    with pytest.raises(fb.DataError, match="were an array"):
        grouped.update(ROWS)
    assert_groups_equal(grouped.update(ROWS, group_by=ROWS.segment), expected.update(ROWS))


@pytest.mark.parametrize("sequence", [None, "reused"])
def test_sequences_do_not_cross_groups(sequence):
    rows = ROWS.assign(step=ROWS.groupby("segment").cumcount())
    rows = rows.assign(reused=rows.step // 25).sort_values("step", ignore_index=True)
    case, options = Case(LAGGED), {"sequence": sequence, "time": "step"}
    grouped = fb.fit(case.build_structure(), rows, group_by="segment", prior=PRIORS, **options)
    scores = grouped.log_likelihood(rows, initial=False, **options)
    for label, group_rows in rows.groupby("segment"):
        expected = fb.fit(case.build_structure(True), group_rows, prior=PRIORS, **options)
        assert_networks_equal(grouped[label], expected)
        expected_scores = expected.log_likelihood(group_rows, initial=False, **options)
        np.testing.assert_allclose(scores[group_rows.index], expected_scores)


@pytest.mark.parametrize("name", ["discrete", "lags", "em"])
def test_missing_label_is_an_error(name):
    case, rows = ALL_CASES[name], ROWS.assign(segment=ROWS.segment.mask(ROWS.index == 17))
    with pytest.raises(fb.DataError, match="'segment' gives the group, but is missing in row 17"):
        fb.fit(case.build_structure(), rows, group_by="segment", **case.options)


def test_unseen_group_is_an_error_or_uses_the_pooled_network():
    grouped = fb.fit(MIXED, ROWS, group_by="segment")
    rows = ROWS[:3].assign(segment=["south", "east", None])
    with pytest.raises(fb.DataError, match="'segment' has 'south' in row 0"):
        grouped.log_likelihood(rows)
    with pytest.warns(fb.FitWarning, match="1 of 'segment'"):
        scores = grouped.log_likelihood(rows, unknown="missing")
    expected = fb.fit(MIXED, ROWS).log_likelihood(rows)
    expected[1] = grouped["east"].log_likelihood(rows)[1]
    np.testing.assert_allclose(scores, expected)
    with pytest.raises(KeyError, match="no group 'south'"):
        grouped["south"]
    assert "south" not in grouped
    assert [] not in grouped


@pytest.mark.parametrize(("node", "message"), [("b", "no rows to fit 'b'"), ("y", "'y' has 0")])
def test_node_without_rows_in_a_group_needs_a_prior(node, message):
    rows = ROWS.assign(**{node: ROWS[node].mask(ROWS.segment == "north")})
    with pytest.raises(fb.DataError, match=f"In group 'north': .*{message}.*prior"):
        fb.fit(MIXED, rows, group_by="segment")
    grouped = fb.fit(MIXED, rows, group_by="segment", prior=PRIORS)
    assert grouped["north"].report.rows[node] == 0


def test_no_rows_give_no_groups():
    structure = CASES["discrete"].build_structure(True)
    grouped = fb.fit(structure, ROWS[:0], group_by="segment", prior=fb.BDeu(1))
    assert len(grouped) == 0
    expected = fb.fit(structure, ROWS, group_by="segment", prior=fb.BDeu(1))
    assert_groups_equal(grouped.update(ROWS), expected)


def test_groups_share_one_warning():
    rows = ROWS.assign(y=np.where(ROWS.unit < 20, 1, ROWS.y))
    with warnings.catch_warnings(record=True, action="always") as records:
        grouped = fb.fit(fb.Structure("[y]", continuous=True), rows, group_by="unit")
    assert [str(x.message)[:22] for x in records] == ["In group 0, 1, 2, 3, 4"]
    assert records[0].filename == __file__
    assert grouped[19].report.deterministic == ["y"]
    assert not grouped[20].report.warnings


def test_update_counts_each_input_once(tmp_path):
    paths = [tmp_path / "monday.parquet", tmp_path / "tuesday.parquet"]
    ROWS[:300].to_parquet(paths[0])
    ROWS[300:].to_parquet(paths[1])
    fb.save(fb.fit(MIXED, paths[0], group_by="segment"), tmp_path / "model.fbn")
    stale, updated = (fb.load(tmp_path / "model.fbn").update(paths) for _ in range(2))
    assert updated.report.inputs_skipped == (str(paths[0]),)
    assert_groups_equal(
        updated.update(paths[1], decay=0.5), fb.fit(MIXED, ROWS, group_by="segment")
    )
    fb.save(updated, tmp_path / "model.fbn")
    with pytest.raises(fb.DataError, match="was replaced"):
        fb.save(stale, tmp_path / "model.fbn")
    statistics = updated.statistics
    assert (statistics + statistics).rows == len(ROWS)
    assert sum(statistics.values()).rows == len(ROWS)  # Groups share files, but no rows.


def test_update_aligns_each_group():
    target = fb.Structure({"a": [], "b": [], "x": ["a"], "z": ["x"]}, continuous=["x", "z"])
    grouped = fb.fit(MIXED, ROWS[:300], group_by="segment").update(ROWS[300:], align=target)
    for label, group_rows in ROWS.groupby("segment"):
        expected = fb.fit(MIXED, group_rows.loc[:299]).update(group_rows.loc[300:], align=target)
        assert_networks_equal(grouped[label], expected)
        assert grouped.rows[label] == len(group_rows)


def test_mismatched_groupings_are_rejected(tmp_path):
    by_segment, by_unit = (fb.summarize(MIXED, ROWS, group_by=x) for x in ("segment", "unit"))
    ungrouped = fb.summarize(MIXED, ROWS)
    for left, right in (by_segment, by_unit), (by_segment, ungrouped), (ungrouped, by_segment):
        for operation in (lambda x, y: x + y, fb.compare, lambda x, y: fb.estimate(x).update(y)):
            with pytest.raises(fb.DataError, match="the same group_by"):
                operation(left, right)
    with pytest.raises(fb.FormatError, match=r"only a \.fbn file"):
        fb.save(fb.estimate(by_segment), tmp_path / "model.bif")


def test_iterative_fits_do_not_add():
    structure = ITERATIVE_CASES["glm"].build_structure()
    with pytest.raises(fb.StructureError, match="summarize with group_by"):
        fb.summarize(structure, ROWS, group_by="segment")
    grouped = fb.fit(structure, iter([ROWS]), group_by="segment")
    with pytest.raises(fb.DataError, match="no statistics that add"):
        grouped.update(ROWS)
    with pytest.raises(fb.DataError, match="no known group in row 1"):
        grouped.predict(ROWS[:2].assign(segment=["east", None]), "b")


def test_repr_lists_the_groups():
    grouped = fb.fit(DISCRETE, ROWS, group_by="unit")
    for value in grouped, grouped.statistics:
        assert "in 60 groups" in repr(value)
        assert len(repr(value).splitlines()) < 40
    assert repr(grouped[3]) == repr(fb.fit(Case(DISCRETE).build_structure(True), ROWS[30:40]))


def test_compare_adjusts_for_all_groups():
    old, new = generate_rows(6000, 1), generate_rows(6000, 2)
    new.loc[(new.segment == "north") & (new.a == 0), "b"] = "yes"
    new.loc[new.segment == "west", "c"] = None
    new = pd.concat([new, new[:50].assign(segment="south")])
    old = pd.concat([old, old[:50].assign(segment="closed")])
    old_and_new = [fb.summarize(DISCRETE, rows, group_by="segment") for rows in (old, new)]
    drift = fb.compare(*old_and_new)
    assert (drift.added_groups, drift.removed_groups) == (("south",), ("closed",))
    assert drift.significant_groups == ["west", "north"]
    assert drift.significant[0].most_moved == "missing rate"
    assert drift.significant[1].given == {"segment": "north", "a": 0}
    assert "in 2 of 3 groups" in repr(drift)

    frame, structure = drift.to_frame(), Case(DISCRETE).build_structure(True)
    for label in drift:
        group_statistics = (
            fb.summarize(structure, rows[rows.segment == label]) for rows in (old, new)
        )
        expected = fb.compare(*group_statistics).to_frame()
        np.testing.assert_allclose(frame[frame.group == label].p_value, expected.p_value)
    tested = frame.dropna(subset="p_value").sort_values("p_value")
    holm = np.maximum.accumulate(tested.p_value * np.arange(len(tested), 0, -1))
    np.testing.assert_allclose(tested.adjusted_p_value, np.minimum(holm, 1))


def test_compare_tests_regressions_of_fitted_groups():
    old, new = generate_rows(3000, 1), generate_rows(3000, 2)
    new.loc[new.segment == "east", "y"] += 1
    drift = fb.compare(*(fb.fit(MIXED, rows, group_by="segment") for rows in (old, new)))
    assert {(x.node, x.given["segment"]) for x in drift.significant} == {("y", "east")}


@pytest.mark.parametrize("parents", [[], SPARSE_PARENTS], ids=["dense", "sparse"])
def test_each_group_has_its_own_residual_tails(parents, tmp_path):
    """Pooled tails would hide the skew of "north", and the changed variance of "east"."""
    states = dict.fromkeys(parents, (0, 1))
    graph = {**dict.fromkeys(parents, ()), "x": parents}
    structure = fb.Structure(graph, continuous=["x"], states=states)
    generator = np.random.default_rng(0)

    def draw_rows(east_scale):
        samples = {
            "west": 1000 * generator.standard_t(2, 300),
            "north": generator.lognormal(size=300),
            "east": east_scale * generator.normal(size=300),
        }
        rows = pd.DataFrame(samples).melt(var_name="segment", value_name="x")
        return rows.assign(**dict.fromkeys(parents, 0))

    old, new = draw_rows(1), draw_rows(2)
    # The second summand has a new label, and the sum is in another order than either.
    first, second = (fb.summarize(structure, x, group_by="segment") for x in (old[:600], old[600:]))
    fb.save(first + second, tmp_path / "old.fbn")
    drift = fb.compare(
        fb.load(tmp_path / "old.fbn"), fb.summarize(structure, new, group_by="segment")
    )
    assert drift.significant_groups == ["east"]
    for label in drift:
        group_statistics = (
            fb.summarize(structure, rows[rows.segment == label]) for rows in (old, new)
        )
        np.testing.assert_allclose(
            drift[label].get_p_values(), fb.compare(*group_statistics).get_p_values()
        )


def test_each_group_has_its_own_design_effect(tmp_path):
    """With that of all rows, a heavily weighted group would get false missingness warnings."""
    rows = ROWS.assign(weight=ROWS.weight * np.where(ROWS.segment == "north", 50, 1))
    light, heavy = (
        fb.summarize(DISCRETE, rows[mask], group_by="segment", weights=weights)
        for mask, weights in ((rows.segment == "west", None), (rows.unit < 40, "weight"))
    )
    fb.save(light + 0.5 * heavy, tmp_path / "total.fbn")
    total = fb.load(tmp_path / "total.fbn")
    for label, group_rows in rows.groupby("segment"):
        weights = 0.5 * group_rows.weight[group_rows.unit < 40]
        expected = np.square(weights).sum() + (len(group_rows) if label == "west" else 0)
        assert total[label].tables.columns.squared_weight == pytest.approx(expected)


def test_fractional_labels_are_rejected(tmp_path):
    rows = pd.DataFrame({"a": [0, 1], "dose": [0.5, 1.5]})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for data, method in ((rows, None), (rows, fb.EM()), (tmp_path / "rows.csv", None)):
        with pytest.raises(fb.DataError, match="'dose' gives the group, but has the fraction"):
            fb.fit("[a]", data, group_by="dose", method=method)


@pytest.mark.parametrize(
    "options", [{}, {"prior": fb.BDeu(5)}, {"prior": fb.Dirichlet(2), "point": "mode"}]
)
def test_mostly_empty_tables_are_queried_without_expansion(options):
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({name: generator.integers(20, size=3000) for name in "abc"})
    rows["customer"] = np.arange(3000) % 1100
    grouped = fb.fit("[a][b][c|a:b]", rows, group_by="customer", **options)
    assert grouped.parameters.sparse_nodes == {"c"}
    # The rows have stored cells, other cells of stored configurations, and missing parents.
    queries = pd.concat([rows, rows.assign(c=rows.c[::-1].to_numpy()), rows.assign(a=np.nan)])
    queries = queries[queries.customer.isin([0, 700, 1099])]
    scores, posteriors = grouped.log_likelihood(queries), grouped.predict_proba(queries, "c")
    for label in (0, 700, 1099):
        is_member = (queries.customer == label).to_numpy()
        network, group_rows = grouped[label], queries[is_member]
        np.testing.assert_allclose(
            scores[is_member], network.log_likelihood(group_rows), atol=1e-12
        )
        np.testing.assert_allclose(posteriors[is_member], network.predict_proba(group_rows, "c"))


@pytest.mark.parametrize("name", ["gaussian", "mixed", "missing"])
def test_column_moments_of_each_group_equal_numpy(name):
    case = CASES[name]
    rows, structure = case.generate_rows(), case.build_structure()
    grouped = fb.fit(structure, rows, group_by="segment", **case.options).statistics
    for label, group_rows in rows.groupby("segment"):
        tables = grouped[label].tables
        values = group_rows[[*tables.layout.continuous]]
        expected = [values.count(), values.mean(), np.sqrt(values.var(ddof=0) * values.count())]
        np.testing.assert_allclose(tables.columns.moments[:, [0, 2, 4]].T, expected)
