from tests.raters.helpers import TWO_CRITERIA, make_study_with_contexts
from tests.support.images import identify_image
from tests.support.rater_client import RaterClient


def test_rater_cannot_fetch_another_raters_images(make_study):
    study = make_study()
    owner, other = RaterClient(study), RaterClient(study)

    assert other.fetch_image(owner.get_trial_tokens()[0], "left").status_code == 404


def test_rater_gets_each_reference_and_no_tag_criterion_key_or_digest(make_study, tmp_path):
    study = make_study_with_contexts(make_study, tmp_path, reference_count=2, criteria=TWO_CRITERIA)
    rater_client = RaterClient(study)
    progress = rater_client.get_progress()
    trial = progress["trials"][0]

    responses = [rater_client.fetch_image(trial["token"], side) for side in ("reference", "reference2", "reference3")]

    assert [identify_image(response.content)[0] for response in responses[:2]] == ["wombat", "numbat"]
    assert responses[2].status_code == 404
    assert trial == {"position": 0, "token": trial["token"], "caption": "A <b>red</b> kite", "reference": 2}
    received = rater_client.get_page_html() + rater_client.client.get(f"/s/{study.key}/").text + str(progress)
    secrets = ["secret-tag", "alignment", "quality", "wombat", "numbat", *study.scenes.first().references]
    assert [secret for secret in secrets if secret in received] == []


def test_prompt_is_not_sent_if_no_criterion_shows_it(make_study, tmp_path):
    rater_client = RaterClient(make_study_with_contexts(make_study, tmp_path, 1, criteria=TWO_CRITERIA[1:]))

    assert {tuple(trial) for trial in rater_client.get_progress()["trials"]} == {("position", "token", "reference")}
