"""The contract of `Source`, for every registered source and for one defined outside fastbn."""

from pkgutil import resolve_name

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import fastbn as fb
from fastbn.data.batch import Block, Partition
from fastbn.data.domain import Domain
from fastbn.data.encoding.block import encode_block
from fastbn.data.schema import ScanSchema
from fastbn.data.sources import registry
from fastbn.data.sources.opening import is_repeatable, open_source
from tests.contracts.paged_source import PagedSource, PagedTable
from tests.data.sources.conftest import tiny_blocks  # noqa: F401
from tests.data.sources.examples import (
    DATA_FACTORIES,
    REPEATABLE,
    ROW_COUNT,
    STRUCTURE,
    TABLE,
    assert_same_fit,
)


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize("name", DATA_FACTORIES)
def test_the_fit_is_that_of_the_table(name, tmp_path):
    data = DATA_FACTORIES[name](tmp_path)
    assert is_repeatable(fb.Csv(data)) == (name in REPEATABLE)
    for _ in range(1 + (name in REPEATABLE)):
        assert_same_fit(data, threads=3)


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize("name", DATA_FACTORIES)
def test_every_column_role_of_the_schema_is_read(name, tmp_path):
    schema = ScanSchema(
        {"a": Domain(("z", "y", "x"))},
        indicator_columns={"mark": Domain(("p", "q"))},
        passthrough_columns=("id",),
        weights="<weights>",
        external_columns={"<weights>": np.arange(ROW_COUNT) + 1},
    )
    stream, schema = open_source(DATA_FACTORIES[name](tmp_path), schema)
    blocks = [block for partition in stream.partitions for block in partition.read_blocks()]
    batches = [encode_block(block, schema) for block in blocks]
    ids = [x for block in blocks for x in pa.array(block.columns["id"]).to_pylist()]
    assert ids == TABLE["id"].to_pylist()
    assert not any("c" in block.columns for block in blocks)
    for actual, expected in [
        (
            [x.codes[0].values for x in batches],
            ["zyx".find(x or "-") for x in TABLE["a"].to_pylist()],
        ),
        ([x.indicators[0] for x in batches], ["pq".find(x) for x in TABLE["mark"].to_pylist()]),
        ([x.weights for x in batches], [*range(1, ROW_COUNT + 1)]),
    ]:
        assert np.concatenate(actual).tolist() == expected


def test_every_registered_source_is_covered(tmp_path_factory, monkeypatch):
    sources = {resolve_name(f"fastbn.data.sources.{name}") for _, _, name in registry.SOURCES}
    created = set()
    for source in sources:

        def record_creation(self, data, initialize=source.__init__):
            created.add(type(self))
            initialize(self, data)

        monkeypatch.setattr(source, "__init__", record_creation)
    for create_data in DATA_FACTORIES.values():
        fb.fit(STRUCTURE, create_data(tmp_path_factory.mktemp("data")))
    assert created == sources


@pytest.mark.parametrize("name", DATA_FACTORIES)
def test_row_counts_are_exact_or_unknown(name, tmp_path):
    stream, _ = open_source(DATA_FACTORIES[name](tmp_path), ScanSchema({"a": None}))
    assert stream.row_count in (None, ROW_COUNT)
    total = 0
    for partition in stream.partitions:
        row_count = sum(block.row_count for block in partition.read_blocks())
        assert partition.row_count in (None, row_count)
        total += row_count
    assert total == ROW_COUNT


@pytest.mark.parametrize("name", DATA_FACTORIES)
def test_an_absent_column_is_named(name, tmp_path):
    with pytest.raises(fb.DataError, match="'absent'"):
        fb.fit("[b][absent]", DATA_FACTORIES[name](tmp_path))


@pytest.mark.parametrize("name", DATA_FACTORIES)
def test_query_results_are_in_row_order(name, tmp_path):
    network = fb.fit(STRUCTURE, TABLE)
    actual = network.log_likelihood(DATA_FACTORIES[name](tmp_path), threads=3)
    np.testing.assert_allclose(actual, network.log_likelihood(TABLE), rtol=1e-12)


@pytest.fixture
def pages(tmp_path):
    return DATA_FACTORIES["custom"](tmp_path)


def test_a_custom_source_updates_a_network(pages):
    network = fb.fit(STRUCTURE, TABLE)
    updated = network.update(pages)
    np.testing.assert_array_equal(updated["b"].counts, 2 * network["b"].counts)
    np.testing.assert_allclose(updated["c"].variance, network["c"].variance)


def test_a_custom_source_is_fitted_by_em(pages):
    actual, expected = (fb.fit(STRUCTURE, data, method=fb.EM()) for data in (pages, TABLE))
    assert actual["b"].counts.sum() == pytest.approx(ROW_COUNT)
    np.testing.assert_allclose(actual["b"].table, expected["b"].table)


def test_a_custom_source_fits_glm_nodes_if_it_is_repeatable(pages, monkeypatch):
    structure = fb.Structure({"b": ["c"]}, continuous=["c"], nodes={"b": fb.Logistic()})
    actual, expected = (fb.fit(structure, data)["b"] for data in (pages, TABLE))
    np.testing.assert_allclose(actual.coefficients, expected.coefficients)
    monkeypatch.setattr(PagedSource, "is_repeatable", False)
    with pytest.raises(fb.DataError, match="once"):
        fb.fit(structure, pages)


def test_a_custom_source_is_predicted_and_imputed(pages):
    network = fb.fit(STRUCTURE, TABLE)
    np.testing.assert_allclose(network.predict_proba(pages, "b"), network.predict_proba(TABLE, "b"))
    actual, expected = (pa.table(network.impute(data)) for data in (pages, TABLE))
    assert actual["a"].null_count == 0
    assert actual.to_pydict() == expected.to_pydict()


def test_a_custom_source_works_in_lists_and_wrappers(pages):
    assert_same_fit([pages, TABLE], [TABLE, TABLE])
    assert_same_fit((data for data in (pages, pages)), [TABLE, TABLE])
    structure = fb.Structure("[b]", states={"b": ["no", "yes"]})
    assert fb.fit(structure, fb.Coded(pages))["b"].counts[1] == sum(TABLE["b"].to_pylist())


@pytest.mark.parametrize(
    ("partition", "message"),
    [
        (Partition(lambda: [Block(3, {"a": [0, 1]})]), "row_count=3.* 2 rows in column 'a'"),
        (Partition(lambda: [Block(2, {"a": [0, 1]})], 5), "row_count=5.* 2 rows in its blocks"),
    ],
)
def test_a_wrong_row_count_is_rejected(partition, message, pages, monkeypatch):
    monkeypatch.setattr(PagedSource, "iter_partitions", lambda self, schema: [partition])
    with pytest.raises(fb.DataError, match=f"PagedSource.*{message}"):
        fb.fit("[a]", pages)


def test_a_registration_overrides_the_built_in_source_of_a_base_class():
    class Reversed(dict):
        pass

    data = Reversed(a=[0, 1, 1])
    network = fb.fit("[a]", data)
    registry.register_source(Reversed, lambda x: PagedSource(PagedTable([{"a": x["a"][::-1]}])))
    np.testing.assert_allclose(np.exp(network.log_likelihood(data)), [2 / 3, 2 / 3, 1 / 3])


def test_registration_validates_its_arguments(pages):
    with pytest.raises(TypeError, match="data_type must be a class"):
        registry.register_source(pages, PagedSource)
    with pytest.raises(TypeError, match="create_source must be callable"):
        registry.register_source(PagedTable, None)
