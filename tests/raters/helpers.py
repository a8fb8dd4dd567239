from collections import Counter

from django.db import connection

from raters.counting import get_counted_votes
from raters.models import Vote
from studies.models import Pair
from tests.support.images import CONDITIONS, write_image_directory
from tests.support.transfers import capture_command, read_zip

# The second is asked first, because it hides the prompt.
TWO_CRITERIA = [
    {"key": "alignment", "text": "Which image follows the prompt better?"},
    {"key": "quality", "text": "Which image looks better?", "show_prompt": False},
]
PROLIFIC_RECRUITMENT = {
    "via": "prolific",
    "blocklist": ["Pilot1"],
    "exits": {"completed": {"code": "DONE42"}, "failed_checks": {"code": "FAILED7"}, "no_consent": {"code": "NOPE"}},
}


def count_votes_per_pair():
    counts = Counter(get_counted_votes().values_list("trial__pair", flat=True))
    return [counts[pair_id] for pair_id in Pair.objects.values_list("pk", flat=True)]


def get_stored_choices():
    """Return each vote's choices by criterion key, in the order of voting."""
    return [dict(vote.choices.values_list("criterion__key", "choice")) for vote in Vote.objects.order_by("pk")]


def make_study_with_contexts(make_study, directory, reference_count, scenes=2, size=32, **keys):
    """Seed two conditions with a prompt, a tag and references. The references are the conditions from the third on."""
    conditions = CONDITIONS[: 2 + reference_count]
    write_image_directory(directory / "marsupials", conditions, scenes, size)
    rows = "".join(f"scene{index}.png,A <b>red</b> kite,secret-tag\n" for index in range(scenes))
    (directory / "marsupials/prompts.csv").write_text("file,prompt,category\n" + rows)
    block = {"folder": "marsupials", "baseline": "original", "prompts": "prompts.csv", "tags": ["category"]}
    references = {"reference": list(conditions[2:])} if reference_count else {}
    return make_study(len(conditions), scenes, size, images=[block | references], **keys)


def dump_database():
    """Return every row of every table as one string."""
    with connection.cursor() as cursor:
        tables = connection.introspection.table_names()
        return repr([cursor.execute(f"SELECT * FROM {table}").fetchall() for table in tables])


def read_shared_files(study, directory):
    """Return the concatenated contents of the study's export and pack."""
    capture_command("export", study.slug, "--out", directory / "out")
    capture_command("pack", study.slug, directory / "pack.zip")
    archives = [directory / "pack.zip", directory / f"out/{study.slug}-record.zip"]
    return b"".join(content for path in archives for content in read_zip(path).values())
