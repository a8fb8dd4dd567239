"""Build a study with several criteria and tags, and download its exports."""

from studies.models import Pair
from tests.support.rater_client import parse_csv_rows, read_body

# "quality" hides the prompt, so it is asked first.
CRITERIA = [
    {"key": "quality", "text": "Which looks better?", "show_prompt": False},
    {"key": "alignment", "text": "Which follows the prompt?"},
]
# Text that needs escaping in a URL, a page, a CSV file and LaTeX.
SPECIAL_TAG_VALUE = '=a:b, "c" & <i>'


def tag_scenes(study):
    """Give every scene a prompt, and alternate the tag "category" between "colour" and SPECIAL_TAG_VALUE."""
    for index, scene in enumerate(study.scenes.order_by("pk")):
        scene.caption, scene.tags = f"Prompt, {index}", {"category": SPECIAL_TAG_VALUE if index % 2 else "colour"}
        scene.save()
    return study


def get_pairs(study):
    return list(Pair.objects.filter(wave__study=study).select_related("scene", "comparison__a").order_by("pk"))


def download_rows(client, study, name):
    return parse_csv_rows(read_body(client.get(f"{study.get_absolute_url()}export/{name}")))
