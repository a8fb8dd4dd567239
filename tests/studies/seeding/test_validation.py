import pytest
from PIL import Image

from evolgan_core.errors import UserError
from studies import lifecycle
from studies.models import Pair
from tests.support.images import CONDITIONS, write_image_directory


def test_removing_pairs_is_rejected(make_evolgan_study):
    make_evolgan_study(budgets=[5, 9])

    with pytest.raises(UserError, match="2 pairs of flowers/realism/b9/a0 against flowers that this leaves out"):
        make_evolgan_study(budgets=[5])


def test_conditions_with_a_shared_stream_cannot_be_compared_later(make_evolgan_study):
    make_evolgan_study(budgets=[5, 9])

    with pytest.raises(UserError, match="made from the same mutations"):
        make_evolgan_study(budgets=[5, 9], compare="all")


def test_question_is_frozen_at_opening(make_study):
    make_study(opened=False, rating={"question": "Sharper?"})
    make_study(rating={"question": "Prettier?"})

    with pytest.raises(UserError, match=r"rating\.question: This was fixed"):
        make_study(conditions=3, rating={"question": "Sharper?"})

    assert Pair.objects.count() == 8


def test_closed_study_cannot_be_reopened_or_extended(make_study):
    study = make_study()
    lifecycle.close_study(study, "test")

    with pytest.raises(UserError, match="is closed"):
        lifecycle.open_study(study, "test")
    with pytest.raises(UserError, match="nothing can be added"):
        make_study(conditions=3, opened=False)


def test_changed_image_is_rejected(seed_renders, tmp_path):
    seed_renders()
    Image.new("RGB", (32, 32), "pink").save(tmp_path / "renders/quokka/scene2.png")

    with pytest.raises(UserError, match=r"images\[1\]\.folder: quokka/scene2\.png has changed"):
        seed_renders()


@pytest.mark.parametrize(
    ("block", "keys", "expected_errors"),
    [
        ({}, {"rating": {"allow_ties": True}}, {(("rating", "allow_ties"), "frozen")}),
        ({}, {"ratings_per_pair": 1}, {(("ratings_per_pair",), "frozen")}),
        ({"baseline": "quokka"}, {}, {(("images", 0, "baseline"), "condition_changed")}),
        ({"prompts": "late.csv"}, {}, {(("images", 0, "prompts"), "context_changed")}),
        ({"name": "renamed"}, {}, {((), "pairs_removed")}),
    ],
)
def test_revision_error_has_its_full_path_and_code(seed_renders, tmp_path, block, keys, expected_errors):
    lifecycle.open_study(seed_renders(), "test")
    (tmp_path / "renders/late.csv").write_text("file,prompt\nscene0,A\nscene1,B\nscene2,C\n")

    with pytest.raises(UserError) as caught:
        seed_renders(block, **keys)

    assert {(error.path, error.code) for error in caught.value.errors} == expected_errors


def test_prompt_stored_with_crlf_is_unchanged(make_study, tmp_path):
    """Release 0.2.0 stored the CRLF in a table's cell, which the reader now converts to LF."""
    write_image_directory(tmp_path / "marsupials", CONDITIONS[:2], 1)
    (tmp_path / "marsupials/prompts.csv").write_bytes(b'file,prompt\r\nscene0,"A kite\r\nat dusk"\r\n')
    images = [{"folder": "marsupials", "baseline": "original", "prompts": "prompts.csv"}]
    study = make_study(2, 1, images=images)
    study.scenes.update(caption="A kite\r\nat dusk")

    make_study(3, 1, images=images)

    assert Pair.objects.count() == 2
