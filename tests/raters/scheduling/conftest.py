import random

import pytest

from raters.scheduling import blocks


@pytest.fixture
def seeded_random(monkeypatch):
    random.seed(0)
    monkeypatch.setattr(blocks, "random", random.Random(0))
