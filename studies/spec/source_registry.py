"""Load the stimulus sources that the settings list."""

from functools import cache
from typing import Any

from django.conf import settings
from django.utils.module_loading import import_string


@cache
def load_sources() -> dict[str, Any]:
    """Return the sources by type. Modules above the models use the typed `studies.sources.get_sources` instead."""
    sources = (import_string(path)() for path in settings.STIMULUS_SOURCES)
    return {source.source_type: source for source in sources}
