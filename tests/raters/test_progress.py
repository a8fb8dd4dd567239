import pytest

from raters.links import build_entry_url
from tests.raters.helpers import PROLIFIC_RECRUITMENT
from tests.support.rater_client import RaterClient


@pytest.mark.parametrize(
    ("recruitment", "entry_url_suffix", "query", "exit_url"),
    [
        (
            PROLIFIC_RECRUITMENT,
            "?PROLIFIC_PID={{%PROLIFIC_PID%}}",
            "?PROLIFIC_PID=5f3a",
            "prolific.com/submissions/complete?cc=DONE42",
        ),
        (
            {"via": "sona", "exits": {"completed": {"url": "https://lab.example/credit?e=1&survey_code={id}"}}},
            "?survey_code=%SURVEY_CODE%",
            "?survey_code=1234",
            "https://lab.example/credit?e=1&amp;survey_code=1234",
        ),
        (
            {"via": "connect", "exits": {"completed": {"url": "https://c.example/x"}}},
            "/",
            "?participantId=AB",
            "c.example/x",
        ),
        ({**PROLIFIC_RECRUITMENT, "id_parameter": "who"}, "?who={{%PROLIFIC_PID%}}", "?who=5f3a", "cc=DONE42"),
    ],
)
def test_platform_rater_gets_the_exit_url_only_after_the_last_vote(
    make_study, recruitment, entry_url_suffix, query, exit_url
):
    study = make_study(recruitment=recruitment)
    rater_client = RaterClient(study, query)

    assert build_entry_url(study, "https://site.example").endswith(entry_url_suffix)
    rater_client.answer_trials(7)
    assert exit_url not in rater_client.get_page_html()
    rater_client.answer_trials()
    assert exit_url in rater_client.get_page_html()
    assert "Rate some more" not in rater_client.get_page_html()
