import random
from collections import Counter

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from evolgan_core.errors import UserError
from generation.runner import Runner
from studies import lifecycle
from studies.images.image_set import ImageRecord, ImageSet, load_image_set
from studies.models import Pair, Stimulus
from studies.seeding import budget
from studies.seeding.waves import ORDER_RANGE, apply_design
from studies.sources import build_design
from studies.spec.toml import parse_spec
from tests.support.rater_client import RaterClient

pytestmark = pytest.mark.django_db


def build_budget_design(condition_count, scene_count, vote_budget, has_image=lambda condition, scene: True, **keys):
    """Return a design of the conditions m0, m1, ... and the scenes p0, p1, ..., without files."""
    directories = {
        f"m{condition}": {
            f"p{scene}": ImageRecord(f"{condition:032x}{scene:032x}", (8, 8), f"m{condition}/p{scene}.png")
            for scene in range(scene_count)
            if has_image(condition, scene)
        }
        for condition in range(condition_count)
    }
    images = [{"folder": "renders", "baseline": "m0", "missing": "skip"}]
    spec = parse_spec({"slug": "s", "compare": "all", "vote_budget": vote_budget, "images": images, **keys})
    return build_design(spec, lambda _: ImageSet(directories, {}))


def seed_budget(*arguments, **keys):
    return apply_design(build_budget_design(*arguments, **keys), "test")


def get_drawn_pairs(design):
    return [(item.a.label, item.b.label, key) for item in design.comparisons for key in item.scenes]


def get_stored_pairs():
    return set(Pair.objects.values_list("comparison__a__label", "comparison__b__label", "scene__key"))


def count_by_condition(pairs):
    return Counter(label for a, b, _ in pairs for label in (a, b))


def count_by_comparison(pairs):
    return Counter((a, b) for a, b, _ in pairs)


def count_by_scene(pairs):
    return Counter(key for *_, key in pairs)


def get_spread(counts, key_count):
    """Return the range of `counts`, in which each of `key_count` keys that is absent counts as 0."""
    return max(counts.values()) - (min(counts.values()) if len(counts) == key_count else 0)


def count_components(pairs, condition_count):
    adjacency = np.zeros((condition_count, condition_count))
    for a, b, _ in pairs:
        adjacency[int(a[1:]), int(b[1:])] = 1
    return connected_components(adjacency, directed=False)[0]


@pytest.mark.parametrize(
    ("condition_count", "scene_count", "vote_budget"),
    [(28, 197, 6000), (28, 197, 27), (28, 197, 100), (28, 197, 377), (2, 9, 4), (5, 7, 69), (9, 3, 50), (12, 50, 731)],
)
def test_draw_is_exact_connected_and_balanced(condition_count, scene_count, vote_budget):
    pairs = get_drawn_pairs(build_budget_design(condition_count, scene_count, vote_budget))

    assert len(set(pairs)) == len(pairs) == vote_budget
    assert count_components(pairs, condition_count) == 1
    assert get_spread(count_by_condition(pairs), condition_count) <= 1
    assert get_spread(count_by_scene(pairs), scene_count) <= 1
    assert get_spread(count_by_comparison(pairs), condition_count * (condition_count - 1) // 2) <= 1


def test_draw_is_balanced_despite_missing_images():
    rng = random.Random(0)
    # The odd conditions lack 40% of the scenes, and m0 has only two.
    missing = {(condition, scene) for condition in range(1, 12, 2) for scene in rng.sample(range(2, 60), 24)}
    missing |= {(0, scene) for scene in range(2, 60)}

    pairs = get_drawn_pairs(build_budget_design(12, 60, 900, lambda *cell: cell not in missing))

    condition_counts, scene_counts = count_by_condition(pairs), count_by_scene(pairs)
    assert (len(set(pairs)), condition_counts.pop("m0")) == (900, 2 * 11)
    assert not {(int(label[1:]), int(key[1:])) for a, b, key in pairs for label in (a, b)} & missing
    assert get_spread(condition_counts, 11) <= 1
    assert get_spread(scene_counts, 60) <= 1


def test_conditions_without_a_common_scene_are_not_compared():
    design = build_budget_design(3, 10, 6, lambda condition, scene: condition in (0, 1 + scene % 2))

    assert count_by_comparison(get_drawn_pairs(design)) == {("m1", "m0"): 3, ("m2", "m0"): 3}


@pytest.mark.parametrize("compare", ["baseline", [["m0", "m1"], ["m1", "m2"], ["m2", "m3"]]])
def test_selected_comparisons_get_equal_shares(compare):
    design = build_budget_design(4, 50, 30, compare=compare)

    assert [len(comparison.scenes) for comparison in design.comparisons] == [10, 10, 10]


def test_named_primary_comparisons_are_always_drawn():
    primary = [["m0", f"m{index}"] for index in range(1, 6)]

    design = build_budget_design(10, 5, 9, primary=primary)

    assert set(map(frozenset, primary)) <= {comparison.labels for comparison in design.comparisons}


def test_draw_does_not_depend_on_the_slug_or_the_random_state():
    assert get_drawn_pairs(build_budget_design(6, 20, 40)) == get_drawn_pairs(build_budget_design(6, 20, 40, slug="t"))


def test_budget_that_cannot_connect_the_conditions_is_rejected():
    with pytest.raises(UserError, match=r"vote_budget: A budget of 26 votes cannot connect .* at least 27\."):
        build_budget_design(28, 3, 26)


def test_pair_limit_applies_to_the_drawn_pairs(monkeypatch):
    assert build_budget_design(60, 600, 2000).possible_pair_count > budget.MAX_PAIRS

    monkeypatch.setattr(budget, "MAX_PAIRS", 20)
    with pytest.raises(UserError, match="vote_budget: This draws 21 pairs"):
        build_budget_design(4, 10, 21)


def test_seeding_stores_the_budget_and_every_image_and_is_idempotent():
    study, _ = seed_budget(28, 197, 6000)
    lifecycle.open_study(study, "test")
    pairs, event_count = get_stored_pairs(), study.events.count()

    study, wave = seed_budget(28, 197, 6000)

    assert (lifecycle.get_target_vote_count(study), study.planned_vote_count, len(pairs)) == (6000, 6000, 6000)
    assert (study.ratings_per_pair, study.possible_pair_count, study.max_pairs_per_rater) == (1, 74_466, 197)
    assert (wave, get_stored_pairs(), study.events.count(), study.extended) == (None, pairs, event_count, False)
    assert {len(images) for images in load_image_set(study, study.spec.images[0]).directories.values()} == {197}


def test_pairs_of_a_scene_are_spread_over_the_assignment_order():
    seed_budget(6, 10, 50)

    strata = Counter(
        (scene, 5 * order // ORDER_RANGE) for scene, order in Pair.objects.values_list("scene", "random_order")
    )
    assert len(strata) == 50


@pytest.mark.parametrize(
    ("condition_count", "scene_count", "vote_budget", "expected_target"),
    [(8, 20, 200, 200), (9, 20, 112, 144), (8, 30, 112, 168), (10, 25, 112, 225), (9, 20, 300, 300)],
)
def test_later_wave_keeps_the_stored_pairs_and_the_balance(condition_count, scene_count, vote_budget, expected_target):
    lifecycle.open_study(seed_budget(8, 20, 112)[0], "test")
    first_pairs = get_stored_pairs()

    study, wave = seed_budget(condition_count, scene_count, vote_budget)

    pairs = get_stored_pairs()
    assert first_pairs < pairs
    assert (lifecycle.get_target_vote_count(study), len(pairs), wave.number) == (expected_target, expected_target, 2)
    assert (study.planned_vote_count, study.extended) == (112, True)
    assert get_spread(count_by_condition(pairs), condition_count) <= 1
    assert get_spread(count_by_scene(pairs), scene_count) <= 1
    assert seed_budget(condition_count, scene_count, vote_budget)[1] is None


def test_late_condition_gets_all_the_new_pairs_and_a_full_share_despite_missing_scenes():
    seed_budget(8, 20, 100)

    _, wave = seed_budget(9, 20, 100, lambda condition, scene: condition < 8 or scene < 10)

    assert set(wave.pairs.values_list("comparison__a__label", "comparison__wave")) == {("m8", wave.pk)}
    assert get_spread(count_by_condition(get_stored_pairs()), 9) <= 1


def test_budget_above_the_possible_pairs_rates_every_pair_several_times():
    study, _ = seed_budget(3, 10, 100)

    assert (study.count_pairs(), study.ratings_per_pair, lifecycle.get_target_vote_count(study)) == (30, 3, 100)
    study, _ = seed_budget(4, 10, 100)
    assert (study.count_pairs(), study.ratings_per_pair, lifecycle.get_target_vote_count(study)) == (60, 3, 200)


def test_budget_can_be_lowered_only_in_a_draft_and_never_below_its_pairs():
    seed_budget(3, 10, 100)
    study, _ = seed_budget(3, 10, 50)

    assert lifecycle.get_target_vote_count(study) == 50
    with pytest.raises(UserError, match="vote_budget: The study already has 30 pairs"):
        seed_budget(3, 10, 29)
    lifecycle.open_study(study, "test")
    with pytest.raises(UserError, match="vote_budget: The target was fixed"):
        seed_budget(3, 10, 40)


def test_removing_a_condition_is_rejected():
    seed_budget(4, 10, 20)

    with pytest.raises(UserError, match="that this leaves out"):
        seed_budget(3, 10, 20)


def test_raters_fill_their_blocks_from_the_drawn_pairs(make_study):
    study = make_study(5, 10, size=8, compare="all", vote_budget=30)

    for _ in range(3):
        assert RaterClient(study).answer_trials()["done"]

    assert list(Pair.objects.values_list("assignment_count", flat=True)) == [1] * 30


@pytest.mark.django_db(transaction=True)
def test_only_drawn_images_are_generated_and_a_later_wave_may_compare_any_two(make_evolgan_study):
    keys = {"budgets": [2, 3], "alphas": [float("inf")], "compare": "all"}
    study = make_evolgan_study(**keys, seeds=1000, vote_budget=2)

    Runner().run_due_jobs()

    assert list(Pair.objects.values_list("state", flat=True)) == ["ready"] * 2
    assert Stimulus.objects.filter(condition__is_baseline=True).exclude(digest="").count() == study.scenes.count() == 2
    assert make_evolgan_study(**keys, seeds=1000, vote_budget=3).comparisons.count() == 3
