import pytest

from tests.support.simulation import run_analyze


@pytest.fixture
def analyze_text(tmp_path):
    def analyze(text, *options, encoding="utf-8"):
        (tmp_path / "votes.csv").write_bytes(text.encode(encoding))
        return run_analyze(tmp_path / "votes.csv", "--resamples", "200", *options)

    return analyze


@pytest.fixture
def read_pairs(analyze_text):
    def read(text, options=""):
        """Return the wins, ties and votes of each comparison, by its group, criterion and conditions."""
        key_names = ("group", "criterion", "a", "b")
        return {
            tuple(pair[name] for name in key_names if name in pair): (pair["wins"], pair["ties"], pair["n"])
            for pair in analyze_text(text, *options.split())["pairs"]
        }

    return read
