import pytest

from generation.runner import Runner
from studies.lifecycle import set_sealed
from studies.models import Stimulus


@pytest.mark.django_db(transaction=True)
def test_the_pair_list_charts_each_search_and_shows_nothing_once_sealed(make_evolgan_study, admin_client):
    study = make_evolgan_study(budgets=[3, 8], alphas=["inf"], seeds=2)
    Runner().run_due_jobs()
    comparison = study.comparisons.get(a__budget=8)

    html = admin_client.get(f"/studies/{study.slug}/pairs/?comparison={comparison.pk}").text
    assert html.count("<polyline") == 2
    assert all(f"stimuli/{pk}.png" in html for pair in comparison.pairs.all() for pk in (pair.a_id, pair.b_id))
    for stimulus in Stimulus.objects.filter(condition__budget=8):
        steps, scores = zip(*stimulus.trajectory, strict=True)
        low_budget_stimulus = Stimulus.objects.get(scene=stimulus.scene, condition__budget=3)
        assert (steps[0], list(scores)) == (1, sorted(set(scores)))
        assert (scores[0], scores[-1]) == pytest.approx((stimulus.score0, stimulus.score), abs=0.02)
        # The result is z₀ if float32 does not confirm the search's gain.
        last_step = 3 if low_budget_stimulus.changed_coordinate_count else 1
        assert low_budget_stimulus.trajectory == [point for point in stimulus.trajectory if point[0] <= last_step]

    set_sealed(study, "test", True)
    html = admin_client.get(f"/studies/{study.slug}/pairs/").text
    assert not any(text in html for text in ("realism", "stimuli/", "Score "))
