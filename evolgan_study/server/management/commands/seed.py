from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from console.management.base import ProductCommand, create_progress_bar
from console.permissions import COMMAND_LINE_ACTOR
from console.services.seeding import restore_repaired_pairs, seed_study_file
from console.services.studies import open_study, retry_jobs
from console.study_design import (
    describe_image_blocks,
    describe_missing_instruction_checks,
    get_download_notices,
    get_scene_shortage_warning,
)
from console.terminal import replace_unprintable
from evolgan_core.formatting import format_count, format_duration
from evolgan_study.server.site_registry import get_link_base_url, get_running_site_url
from evolgan_study.server.supervisor import Supervisor
from generation.jobs.queue import check_no_stopped_jobs
from generation.models import Job, Worker
from generation.stimuli.estimates import GenerationEstimate, estimate_remaining_time
from generation.stimuli.planning import get_generation_progress
from raters.links import build_entry_url
from studies.models import Study


def format_estimate(estimate: GenerationEstimate) -> str:
    if estimate.seconds is None:
        return (
            f"Generation time: unknown, for about {estimate.evaluation_count:,} evaluations. "
            "The first job measures the rate, and seeding the file again prints the time."
        )
    text = f"Generation time: about {format_duration(estimate.seconds)}, {estimate.describe_rate()}."
    if estimate.unmeasured_objectives:
        text += " A GPU is much faster. Seed the file again after its first job for a measured figure."
    return text


class Command(ProductCommand):
    help = "Create a study from a study file, or apply the changes in the file to its study."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE.toml")
        parser.add_argument("--wait", action="store_true", help="generate now, and show progress")
        parser.add_argument("--open", action="store_true", help="open the study to raters")

    def handle(self, *_: Any, file: Path, wait: bool, **options: Any) -> None:
        result = seed_study_file(COMMAND_LINE_ACTOR, file)
        study = result.study
        self.write_line(
            f"{study.slug}: added {format_count(result.new_pair_count, 'pair')}."
            if result.new_pair_count
            else f"{study.slug}: no new pairs."
        )
        notes = [
            *describe_image_blocks(study, result.image_sets),
            *get_download_notices(study.spec),
            get_scene_shortage_warning(study),
            describe_missing_instruction_checks(study.spec),
        ]
        for note in filter(None, notes):
            self.write_line(replace_unprintable(note))
        if result.repair_count:
            self.write_line(f"Missing or damaged images queued for rendering: {result.repair_count:,}.")
        if result.new_pair_count and study.extended and not study.spec.is_leaderboard:
            self.write_line("The study was already open, so its results will be labelled exploratory.")
        if requeued_count := retry_jobs(COMMAND_LINE_ACTOR, study):
            self.write_line(f"Failed or cancelled jobs queued again: {requeued_count}.")
        assert result.design is not None
        estimate = estimate_remaining_time(result.design, study)
        if estimate.evaluation_count:
            self.write_line(format_estimate(estimate))
        if options["open"]:
            open_study(COMMAND_LINE_ACTOR, study)
        if wait:
            self._wait_for_jobs(study)
        elif get_generation_progress([study])[study.pk].waiting and Worker.objects.none_alive():
            self.write_line("No worker is running. The pairs will generate once you run serve, worker, or seed --wait.")

        if study.state == Study.State.DRAFT:
            self.write_line("It is a draft. Open it on its page, or with seed --open.")
        elif study.state == Study.State.OPEN and study.spec.recruitment.via != "invitation":
            running_url = get_running_site_url()
            entry_url = build_entry_url(study, get_link_base_url())
            self.write_line(f"Rate: {entry_url}" if running_url else f"Rate: {entry_url} (once serve runs there)")

    def _wait_for_jobs(self, study: Study) -> None:
        unfinished_jobs = Job.objects.for_study(study).unfinished()
        with Supervisor() as supervisor, create_progress_bar() as bar:
            task = bar.add_task("Generating")
            while True:
                is_finished = not unfinished_jobs.exists()
                progress = get_generation_progress([study])[study.pk]
                description = f"{progress.ready:,} of {progress.total:,} pairs"
                if not (is_finished or progress.waiting):
                    description += ", measuring the images"
                bar.update(task, description=description, completed=progress.ready, total=progress.total)
                if is_finished:
                    break
                if not supervisor.children and Worker.objects.none_alive():
                    supervisor.start_worker()
                if not supervisor.poll_children():
                    raise KeyboardInterrupt
        restore_repaired_pairs(COMMAND_LINE_ACTOR, study)
        check_no_stopped_jobs(study)
