"""Tag filters, which restrict a page to the scenes that have one value of one tag."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from evolgan_core.errors import UserError
from studies.models import Study


@dataclass(frozen=True, order=True)
class TagFilter:
    name: str
    value: str

    def __str__(self) -> str:
        return f"{self.name}: {self.value}"

    @property
    def parameter(self) -> str:
        """The value of the `tag` query parameter."""
        return f"{self.name}:{self.value}"

    def matches(self, tags: Mapping[str, str]) -> bool:
        return tags.get(self.name) == self.value


def count_scenes_by_tag(study: Study) -> dict[TagFilter, int]:
    """Return the scene count of every filter that matches a scene, ordered by name and value."""
    counts = Counter(item for tags in study.scenes.values_list("tags", flat=True).iterator() for item in tags.items())
    return {TagFilter(name, value): count for (name, value), count in sorted(counts.items()) if value}


def find_tag_filter(tag_filters: Iterable[TagFilter], parameter: str) -> TagFilter | None:
    """Return the filter that the query `parameter` selects, or None if it is empty."""
    if not parameter:
        return None
    # A name or a value may contain a colon, so the parameter is compared and not split.
    for tag_filter in tag_filters:
        if tag_filter.parameter == parameter:
            return tag_filter
    raise UserError(f'No scene of this study has the tag "{parameter:.200}".', code="unknown_tag")
