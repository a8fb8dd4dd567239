import pytest

from evolgan_core.errors import UserError
from studies.images.image_set import ImageRecord, ImageSet, SceneContext
from studies.images.merging import merge_image_sets

STORED_CONTEXT = SceneContext("A kite", ("input-digest", "mask-digest"))


def build_image_set(subdirectory, scene_key, context):
    image = ImageRecord(subdirectory, (8, 8), f"{subdirectory}/{scene_key}.png")
    return ImageSet({subdirectory: {scene_key: image}}, {scene_key: context})


def merge_context(context):
    stored = build_image_set("original", "scene_1", STORED_CONTEXT)
    return merge_image_sets(stored, build_image_set("numbat", "scene_01", context), "error")


@pytest.mark.parametrize("context", [SceneContext("A boat"), SceneContext("A kite", ("other-digest",))])
def test_upload_with_another_prompt_or_reference_is_rejected(context):
    with pytest.raises(UserError, match="scene_1 has another prompt or reference image in the upload"):
        merge_context(context)


@pytest.mark.parametrize("context", [SceneContext(), SceneContext("A kite"), SceneContext("", ("input-digest",))])
def test_upload_may_omit_prompts_and_references(context):
    assert merge_context(context).contexts == {"scene_1": STORED_CONTEXT}
