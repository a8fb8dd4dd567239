import pytest

from tests.support.transfers import POPULATED_STUDY_OPTIONS, simulate_raters


@pytest.fixture
def populated_study(make_study):
    """A study with simulated votes. Its `unfinished_client` is the RaterClient of a rater who is mid-block."""
    study = make_study(**POPULATED_STUDY_OPTIONS)
    study.unfinished_client = simulate_raters(study)
    return study
