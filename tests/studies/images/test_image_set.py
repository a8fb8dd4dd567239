from studies.images.image_set import IMAGE_SET_ADAPTER, ImageRecord, ImageSet, SceneContext


def test_image_set_keeps_its_stored_json_format():
    stored = {
        "folders": {"ours": {"cat": ["digest", [8, 4], "ours/cat.png", "16×8"]}},
        "contexts": {"cat": ["A cat", ["reference digest"], {"kind": "pet"}]},
        "counts": {"ours": {"scenes": 2, "missing": 1}},
        "ignored": {"input": 3},
    }
    image_set = ImageSet(
        directories={"ours": {"cat": ImageRecord("digest", (8, 4), "ours/cat.png", "16×8")}},
        contexts={"cat": SceneContext("A cat", ("reference digest",), {"kind": "pet"})},
        counts={"ours": {"scenes": 2, "missing": 1}},
        ignored={"input": 3},
    )

    assert IMAGE_SET_ADAPTER.validate_python(stored) == image_set
    # Earlier releases stored no JPEG signature.
    stored["folders"]["ours"]["cat"].append("")
    assert IMAGE_SET_ADAPTER.dump_python(image_set, mode="json") == stored
