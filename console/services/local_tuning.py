"""Run a whole search in the calling process. Unlike `console.services.tuning`, this module imports torch."""

import json
from collections.abc import Callable
from pathlib import Path

from django.db import transaction

from console.permissions import Actor, require_admin
from console.tuning_report import SearchReport
from evolgan_core.errors import UserError
from evolgan_core.files.outputs import stage_outputs
from generation.datasets.registry import add_dataset
from generation.engine.tuning.runner import FITNESS_FILE, run_search
from generation.engine.tuning.search import Search
from generation.engine.tuning.tables.model import MODEL_FILE
from generation.tuning.config import REPORT_FILE, SYNTHETIC_FILE, TuningConfig
from generation.tuning.local import open_local_problem
from generation.tuning.results import store_datasets, write_results
from studies.lifecycle import log_event
from studies.spec.toml import format_study_file

JSON_REPORT_FILE = "report.json"
STUDY_FILE = "study.toml"


def run_local_search(
    actor: Actor,
    config: TuningConfig,
    source: Path,
    output_directory: Path,
    on_resume: Callable[[], None] = lambda: None,
    on_progress: Callable[[str, float], None] = lambda stage_name, progress: None,
) -> SearchReport:
    """Run or resume a search on `source`, write its outputs, and add the datasets of a search on photographs."""
    require_admin(actor)
    config.check_dataset_names()
    _check_source_is_not_overwritten(source, output_directory)
    specific_names = [STUDY_FILE] if config.is_photo_search else [SYNTHETIC_FILE, MODEL_FILE]
    with (
        open_local_problem(config, source, output_directory) as (problem, run_directory),
        stage_outputs(output_directory, [REPORT_FILE, JSON_REPORT_FILE, *specific_names]) as staging_directory,
    ):
        search = Search(config.search_config, problem.space)
        if (run_directory / FITNESS_FILE).exists():
            on_resume()
        run_search(search, problem, run_directory, lambda: on_progress(search.stage_name, search.progress))
        on_progress("Writing the results", 1)
        report = SearchReport(write_results(config, search, problem, run_directory, staging_directory))
        (staging_directory / REPORT_FILE).write_text(report.render_html(), encoding="utf-8")
        (staging_directory / JSON_REPORT_FILE).write_text(json.dumps(report.data))
        if report.has_both_datasets:
            (staging_directory / STUDY_FILE).write_text(format_study_file(config.build_study_spec()), encoding="utf-8")
        datasets = store_datasets(config, search, problem, run_directory)
    # A search on a table changes nothing in the database, so it has no log entry.
    if datasets:
        with transaction.atomic():
            for dataset in datasets:
                add_dataset(dataset)
            log_event(None, actor.name, f"Added {' and '.join(report.data['datasets'])} from a search.")
    return report


def _check_source_is_not_overwritten(source: Path, output_directory: Path) -> None:
    resolved_source = source.resolve()
    is_inside_source = output_directory.resolve().is_relative_to(resolved_source)
    if is_inside_source or resolved_source == (output_directory / SYNTHETIC_FILE).resolve():
        message = f"The results would be written over {source}, or into it. Choose another --out."
        raise UserError(message, code="output_overwrites_input")
