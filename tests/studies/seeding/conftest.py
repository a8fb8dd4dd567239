import pytest

from console.permissions import COMMAND_LINE_ACTOR
from console.services.seeding import seed_study
from studies.spec.toml import parse_spec
from tests.support.images import write_image_directory


@pytest.fixture
def seed_renders(db, tmp_path):
    """Seed renders/, which has two conditions and three scenes. `block` overrides keys of its [[images]] block."""
    write_image_directory(tmp_path / "renders", ["original", "quokka"], 3)

    def seed_directory(block=None, **keys):
        images = [{"folder": "renders", "baseline": "original", **(block or {})}]
        return seed_study(COMMAND_LINE_ACTOR, parse_spec({"slug": "s", "images": images, **keys}), tmp_path).study

    return seed_directory
