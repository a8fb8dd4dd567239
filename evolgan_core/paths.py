"""The data directory and the directory of model weights, as the environment configures them."""

import os
from pathlib import Path


def get_data_directory() -> Path:
    return Path(os.environ.get("EVOLGAN_DATA_DIR") or "~/.evolgan-study").expanduser().resolve()


def get_models_directory() -> Path:
    return Path(os.environ.get("EVOLGAN_MODELS_DIR") or get_data_directory() / "models").expanduser()
