import numpy as np
import pandas as pd
import pytest

from generation.engine.tuning import photos
from generation.engine.tuning.genes import Gene, SearchSpace
from tests.support.images import write_photos
from tests.support.small_samples import TABLE_SAMPLE_COUNTS, set_sample_counts


@pytest.fixture(autouse=True)
def _reduce_sample_counts(monkeypatch):
    set_sample_counts(monkeypatch, TABLE_SAMPLE_COUNTS)


@pytest.fixture
def people():
    """A table in which pay depends on age, and role on pay."""
    rng = np.random.default_rng(0)
    age = rng.integers(18, 70, 2000)
    pay = np.round(np.exp(age / 20 + rng.normal(0, 0.2, len(age))) * 100, 2)
    return pd.DataFrame({"age": age, "pay": pay, "role": np.where(pay > 1000, "lead", "staff")})


@pytest.fixture
def people_csv(people, tmp_path):
    people[:300].to_csv(tmp_path / "people.csv", index=False)
    return tmp_path / "people.csv"


@pytest.fixture
def photo_directory(monkeypatch, tmp_path, small_image_samples):
    """A directory of photographs named "blobs", with a search space of cheap genomes."""
    _, *adam_genes, _, penalty_gene = photos.PHOTO_SPACE.genes
    space = SearchSpace(
        (Gene(2, 3, (1, 1)), *adam_genes, Gene(1, 1, (1, 1)), penalty_gene), (2, 2e-4, 0.0, 0.9, 1, 10.0)
    )
    monkeypatch.setattr(photos.PhotoProblem, "space", space)
    return write_photos(tmp_path / "blobs")
