import io

import numpy as np
import pandas as pd
import pytest
from django.core.management import call_command
from scipy.special import expit

from analytics.report import build_report, compute_comparison_results
from analytics.votes.arrays import ComparisonInfo, ConditionInfo, Votes
from console.study_form.estimate import estimate_study
from studies.images.image_set import load_image_set
from studies.models import Pair
from studies.scene_groups import assign_scene_groups
from studies.sources import build_design
from tests.support.simulation import run_analyze, store_votes


def simulate_equal_models(rng, has_groups):
    """Simulate 20 prompts × 8 samples × 3 votes, with a prompt effect of 1 logit."""
    scene = np.repeat(np.arange(160), 3)
    y = (rng.random(480) < expit(rng.normal(0, 1, 20)[scene // 8])).astype(np.float32)
    comparisons = [ComparisonInfo(ConditionInfo("ours"), ConditionInfo("rival"))]
    rater = rng.permutation(480) % 24
    return Votes(comparisons, [], np.zeros(480, np.int32), rater, scene, y, 1, scene // 8 if has_groups else None)


@pytest.mark.parametrize(("has_groups", "min_rate", "max_rate"), [(True, 0.01, 0.07), (False, 0.15, 1)])
def test_false_positive_rate_is_nominal_only_when_samples_are_grouped_by_prompt(has_groups, min_rate, max_rate):
    rng = np.random.default_rng(0)

    results = [compute_comparison_results(simulate_equal_models(rng, has_groups))[0] for _ in range(500)]

    assert min_rate <= np.mean([result.adjusted_p_value <= 0.05 for result in results]) <= max_rate


def test_score_intervals_resample_scene_groups():
    grouped, ungrouped = (
        build_report(simulate_equal_models(np.random.default_rng(0), has_groups)).scores[0][1]
        for has_groups in (True, False)
    )

    assert grouped.bt_high - grouped.bt_low > 1.4 * (ungrouped.bt_high - ungrouped.bt_low)


def test_assign_scene_groups_needs_the_same_prompt_and_the_same_reference():
    scenes = [("b", "cat", ""), ("a", "cat", ""), ("c", "cat", "x"), ("d", "", "x"), ("e", "", "x"), ("f", "", "")]

    groups = assign_scene_groups([*scenes, ("g", "", "")])

    assert groups == {"a": "a", "b": "a", "c": "c", "d": "d", "e": "d", "f": "f", "g": "g"}


def set_prompts(study, prompt_count):
    for index, scene in enumerate(study.scenes.order_by("key")):
        scene.caption = f"prompt {index % prompt_count}"
        scene.save()


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("prompt_count", "verdict"), [(3, "No clear difference"), (1, "; this prompt only")])
def test_stored_study_export_and_analyze_use_the_same_groups(make_study, tmp_path, prompt_count, verdict):
    study = make_study(scenes=24)
    set_prompts(study, prompt_count)
    pairs = Pair.objects.order_by("scene__key")
    store_votes(
        study, [(rater, pair, index % 3 > 0 or rater < 2) for index, pair in enumerate(pairs) for rater in range(6)]
    )

    call_command("export", study.slug, out=tmp_path / "out", stdout=io.StringIO())

    (exported,) = pd.read_csv(tmp_path / "out/preferences.csv").to_dict("records")
    assert exported["verdict"].endswith(verdict)
    assert (exported["scenes"], exported["scene_groups"]) == (24, prompt_count)
    for name in ("votes.csv", "stimuli.csv"):
        assert pd.read_csv(tmp_path / "out" / name).scene_group.nunique() == prompt_count
    report = run_analyze(tmp_path / "out/votes.csv")
    assert (report["pairs"][0]["low"], report["pairs"][0]["high"]) == pytest.approx((exported["low"], exported["high"]))
    assert [score["low"] for score in report["scores"]] == pytest.approx(
        list(pd.read_csv(tmp_path / "out/scores.csv").low)
    )


def test_analyze_groups_an_external_file_by_its_prompt_column(tmp_path):
    votes = simulate_equal_models(np.random.default_rng(0), has_groups=True)
    columns = {"rater": votes.rater, "scene": votes.scene, "Prompt": votes.scene_group, "left_won": votes.y}
    pd.DataFrame(columns | {"left": "ours", "right": "rival"}).to_csv(tmp_path / "votes.csv", index=False)

    (pair,) = run_analyze(tmp_path / "votes.csv", "--winner", "left_won")["pairs"]

    assert (pair["scene_groups"], pair["low"]) == (20, pytest.approx(compute_comparison_results(votes)[0].estimate.low))


def test_study_form_power_counts_scene_groups(make_study):
    study = make_study(scenes=120, opened=False)

    def get_power(prompt_count):
        set_prompts(study, prompt_count)
        design = build_design(study.spec, lambda _: load_image_set(study, study.spec.images[0]))
        return estimate_study(design, None).power

    assert get_power(6) < 0.7 * get_power(120)
    assert get_power(1) == get_power(120)
