import pytest
from hypothesis import HealthCheck, settings

from fastbn.data.sources import partitioning

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run each file on one worker, and tests/execution too, so that Dask and Spark start once."""
    for item in items:
        is_distributed = item.path.parent.name == "execution"
        group = "execution" if is_distributed else f"{item.path.parent.name}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture
def shared_blocks(monkeypatch):
    """Split small in-memory data among threads, and fail a test whose data was not split."""
    divide_rows, counts = partitioning.divide_rows, []

    def record_block_count(row_count, *arguments):
        step = divide_rows(row_count, *arguments)
        counts.append(-(-row_count // step))
        return step

    monkeypatch.setattr(partitioning, "MIN_SLICE_BYTES", 1)
    monkeypatch.setattr(partitioning, "MIN_PARTITION_BYTES", 1)
    monkeypatch.setattr(partitioning, "MIN_PARTITION_ROWS", 2**14)
    monkeypatch.setattr(partitioning, "divide_rows", record_block_count)
    yield
    assert max(counts) > 2


@pytest.fixture(params=["default", "tiny"])
def block_size(request):
    """Run a test with and without the `tiny_blocks` fixture."""
    if request.param == "tiny":
        request.getfixturevalue("tiny_blocks")
