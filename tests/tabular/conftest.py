import pytest


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Makes a small file cross many block boundaries, and have its rules guessed, as a large one does."""
    monkeypatch.setattr("oddsmith.tabular.ingest.table._SAMPLE_BYTES", 1)
    monkeypatch.setattr("oddsmith.tabular.formats.delimited.reader.BLOCK_BYTES", 40)
    monkeypatch.setattr("oddsmith.tabular.formats.delimited.body.BLOCK_BYTES", 40)
    monkeypatch.setattr("oddsmith.tabular.formats.base._BLOCK_CELLS", 1)
    monkeypatch.setattr("oddsmith.tabular.formats.base._FEWEST_ROWS", 3)
    monkeypatch.setattr("oddsmith.tabular.formats.json_tables.scanner._WINDOW_BYTES", 7)
