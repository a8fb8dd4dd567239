"""Catalogue and plug-in datasets, from their name in a study file to the study's images."""

import re
import shutil
from pathlib import Path

import pytest

from generation.runner import Runner
from studies.models import Pair
from tests.support import keras_koncept
from tests.support.rater_client import parse_csv_rows, read_body
from tests.support.transfers import capture_command

pytestmark = pytest.mark.django_db(transaction=True)
REPOSITORY_ROOT = Path(__file__).parents[3]


def download_export(client, study, name):
    return read_body(client.get(f"{study.get_absolute_url()}export/{name}"))


def test_catalogue_dataset_runs_with_koncept512_and_the_exports_name_both(
    reference_directory, make_evolgan_study, admin_client, tmp_path, monkeypatch
):
    monkeypatch.setenv("EVOLGAN_MODELS_DIR", str(tmp_path))
    shutil.copy(reference_directory / "checkpoints/stylegan2_tf.pkl", tmp_path / "stylegan2-cat-config-f.pkl")
    keras_koncept.rebuild_file(tmp_path / "koncept512.h5")
    study = make_evolgan_study([{"dataset": "cats", "name": "pets", "budgets": [3], "seeds": 1, "truncation": 0.7}])

    Runner().run_due_jobs()

    _, row = parse_csv_rows(download_export(admin_client, study, "stimuli.csv"))
    assert (row["condition"], row["truncation"], len(row["scorer_sha256"])) == ("pets/koncept512/b3/a0", "0.7", 64)
    tables = download_export(admin_client, study, "tables.md")
    assert b"pets: StyleGAN2 config-f on LSUN Cat. koncept512: Koncept512 on KonIQ-10k." in tables


@pytest.mark.parametrize("path", sorted((REPOSITORY_ROOT / "examples").glob("table*.toml")), ids=lambda path: path.name)
def test_each_example_seeds_and_shows_its_licences_before_any_download(path):
    output = capture_command("seed", path)

    assert Pair.objects.count() >= 100
    assert "too few scenes" not in output
    assert "will download from https://" in output
    assert ("NON-COMMERCIAL" in output) == (path.stem not in ("table5", "table6"))


def test_documented_plugin_generates_a_study(make_evolgan_study, tmp_path, monkeypatch):
    manual = (REPOSITORY_ROOT / "docs/models.md").read_text()
    (tmp_path / "my_models.py").write_text(re.search(r"```python\n(# my_models.py.*?)```", manual, re.S)[1])
    entry_points = re.search(r"```toml\n(\[project.entry-points.*?)```", manual, re.S)[1]
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text(
        entry_points.replace("project.entry-points.", "").replace('"', "")
    )
    monkeypatch.syspath_prepend(tmp_path)
    make_evolgan_study([{"dataset": "tiles", "scorer": "contrast", "budgets": [30], "seeds": 2}])

    Runner().run_due_jobs()

    assert all(pair.state == "ready" and pair.a.score > pair.a.score0 for pair in Pair.objects.all())
    assert Pair.objects.count() == 2
