import pytest

from fastbn.data.sources import coalescing
from fastbn.data.sources.files import json_lines
from fastbn.data.sources.files import source as files
from fastbn.data.sources.files.csv import footer
from fastbn.data.sources.files.csv import reader as csv_files


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Lower the size limits, so that small data is split wherever large data is."""
    monkeypatch.setattr(coalescing, "MAX_ROWS", 64)
    monkeypatch.setattr(csv_files, "CHUNK_BYTES", 256)
    monkeypatch.setattr(footer, "FOOTER_BYTES", 256)
    monkeypatch.setattr(files, "MAX_PARTITION_BYTES", 256)
    monkeypatch.setattr(json_lines, "CHUNK_BYTES", 256)
