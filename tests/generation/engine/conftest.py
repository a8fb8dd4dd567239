import pytest


@pytest.fixture
def models_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("EVOLGAN_MODELS_DIR", str(tmp_path / "models"))
    (tmp_path / "models").mkdir()
    return tmp_path / "models"
