"""Symbolic links among data files."""

from pathlib import Path

import pytest

import fastbn as fb


@pytest.fixture(autouse=True)
def events(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory in ("events/day=1", "elsewhere"):
        Path(directory).mkdir(parents=True)
        Path(directory, "rows.csv").write_text("a\nx\n")


@pytest.mark.parametrize("path", ["events", "events/*", "events/*/*.csv", "events/**/*.csv"])
class TestLinks:
    def test_valid_links_are_followed_unless_hidden(self, path):
        Path("events/day=2").symlink_to("../elsewhere")
        Path("events/day=1/more.csv").symlink_to("rows.csv")
        for name in ("events/.lock", "events/_latest"):
            Path(name).symlink_to("gone")
        assert fb.summarize("[a]", path).rows == 2

    @pytest.mark.parametrize("link", ["events/day=2", "events/day=1/more.csv"])
    def test_broken_link_is_named(self, path, link):
        Path(link).symlink_to("gone")
        with pytest.raises(fb.DataError, match=f"{link} is a link to gone, which cannot be found"):
            fb.summarize("[a]", path)

    def test_cycle_is_named(self, path):
        Path("events/again").symlink_to(".")
        with pytest.raises(fb.DataError, match="again is a link to a directory that contains it"):
            fb.summarize("[a]", path)
