import pytest
import torch

from generation.models import Job
from studies.models import Pair, Stimulus
from tests.support.processes import BackgroundProcess, wait_until

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]


@pytest.mark.django_db(transaction=True)
def test_celery_worker_generates_on_the_gpu(make_evolgan_study):
    make_evolgan_study(budgets=[10], seeds=40)

    with BackgroundProcess("worker"):
        wait_until(lambda: not Job.objects.unfinished().exists(), 300)

    assert Pair.objects.filter(state="ready").count() == 40
    assert {stimulus.provenance["device"] for stimulus in Stimulus.objects.all()} == {torch.cuda.get_device_name()}
