import pytest

from evolgan_core.errors import UserError
from generation.engine import load_generator, load_scorer


@pytest.mark.parametrize(
    ("load_model", "message"),
    [
        (lambda path: load_generator(path), "is neither a file nor one of flowers"),
        (lambda path: load_scorer("realism", dataset=path), "dataset: the realism scorer needs a bundled dataset"),
        (lambda _: load_scorer("plugin"), "There is no scorer 'plugin'"),
    ],
)
def test_a_model_that_this_worker_lacks_raises_a_retryable_error(tmp_path, load_model, message):
    with pytest.raises(UserError, match=message) as raised:
        load_model(tmp_path / "missing.safetensors")

    assert raised.value.retryable


def test_an_invalid_file_is_retryable_only_as_a_catalogue_model(models_directory):
    path = models_directory / "stylegan2-cat-config-f.pkl"
    path.write_bytes(b"\x80\x04")

    with pytest.raises(UserError, match="is truncated") as raised_by_name:
        load_generator("cats")
    with pytest.raises(UserError, match="is truncated") as raised_by_path:
        load_generator(path)

    assert (raised_by_name.value.retryable, raised_by_path.value.retryable) == (True, False)
