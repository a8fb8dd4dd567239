"""Inject the faults in sequence. After each, wait for new votes and pairs. At the end, verify the invariants."""

import time
from collections import Counter
from contextlib import suppress

import psutil
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import OperationalError, connection
from django.utils import timezone

from console.permissions import COMMAND_LINE_ACTOR
from console.services.seeding import seed_study
from evolgan_core.db.upgrade import migrate_if_needed
from generation.models import Dataset, Job, Worker
from raters.models import Trial, Vote
from raters.scheduling.reservations import update_assignment_counts
from studies.images.storage import compute_image_digest, read_image_pixels
from studies.lifecycle import open_study
from studies.models import Pair, Stimulus
from studies.spec.toml import parse_spec
from tests.faults.deployments import LEASE_SECONDS
from tests.faults.rater_simulator import RaterSimulator
from tests.support.processes import wait_until

TIMEOUT_SECONDS = 180
SEEDS_PER_WAVE = 8
ALPHAS = [0, 1]
SLUG, FAILING_SLUG = "faults", "failing"
STUDY_DEFINITION = {
    "slug": SLUG,
    "ratings_per_pair": 1000,
    "trials_per_rater": 8,
    "recruitment": {"enrolments_per_address": 10**6},
}


class FaultScenario:
    def __init__(self, deployment, rng):
        self.deployment, self.rng, self.seed_count = deployment, rng, 0
        # The first digest that was observed for each stimulus, by id.
        self.first_digests = {}
        self.pairs = Pair.objects.filter(wave__study__slug=SLUG)
        self.jobs = Job.objects.filter(wave__study__slug=SLUG)

    def run(self, kill_count):
        migrate_if_needed()
        self.seed_failing_study()
        study = self.add_wave()
        open_study(study, "faults")
        self.deployment.start()
        self.simulator = RaterSimulator(f"{self.deployment.url}/s/{study.key}/")
        faults = [self.kill_worker_and_web_server] * kill_count
        # No worker is killed after these faults, so the workers must recover from them without a restart.
        faults += [self.freeze_worker, self.deployment.restart_database, self.fill_disk, self.deployment.clear_broker]
        try:
            self.wait_for_progress()
            for inject_fault in faults:
                start_time = time.monotonic()
                inject_fault()
                self.wait_for_progress()
                elapsed_seconds = time.monotonic() - start_time
                print(f"{inject_fault.__name__}: new votes and pairs after {elapsed_seconds:.1f} s", flush=True)
            self.drain_jobs()
            self.simulator.stop()
            self.verify_invariants()
        except BaseException:
            print(self.deployment.read_logs()[-20_000:], *Job.objects.exclude(state="done").values(), sep="\n")
            raise

    def seed_definition(self, definition):
        return seed_study(COMMAND_LINE_ACTOR, parse_spec(definition), self.deployment.mount_point).study

    def seed_failing_study(self):
        key = default_storage.save("weights/invalid", ContentFile(b"This is not a checkpoint."))
        Dataset.objects.create(name="invalid", title="Invalid", generator_source=key, size=64, provenance={})
        blocks = [{"dataset": "invalid", "seeds": 1}, {"dataset": "invalid", "name": "copy", "seeds": 1}]
        self.seed_definition({"slug": FAILING_SLUG, "evolgan": blocks, "compare": [["copy", "invalid"]]})

    def add_wave(self):
        self.seed_count += SEEDS_PER_WAVE
        block = {"dataset": "flowers", "budgets": [2], "alphas": ALPHAS, "seeds": self.seed_count}
        return self.seed_definition({**STUDY_DEFINITION, "evolgan": [block]})

    def count_ready_pairs(self):
        return self.pairs.filter(state="ready").count()

    def replenish_jobs(self):
        """Add a wave when less than one remains to generate, so that the workers are never idle."""
        if self.seed_count - self.count_ready_pairs() / len(ALPHAS) < SEEDS_PER_WAVE:
            self.add_wave()

    def wait_for_progress(self):
        pair_count, vote_count = self.count_ready_pairs(), len(self.simulator.acknowledged_votes)

        def has_progressed():
            self.replenish_jobs()
            return self.count_ready_pairs() > pair_count and len(self.simulator.acknowledged_votes) > vote_count + 10

        wait_until(has_progressed, TIMEOUT_SECONDS)
        self.first_digests = dict(Stimulus.objects.exclude(digest="").values_list("pk", "digest")) | self.first_digests
        # With a connection open here, SQLite would not need to recover its WAL after the next fault.
        connection.close()
        time.sleep(self.rng.uniform(0, 0.3))

    def choose_busy_worker(self):
        """Return the process of a worker that is generating images, rather than still starting."""

        def find_busy_workers():
            self.replenish_jobs()
            started_pids = {int(worker.name.rpartition(":")[2]) for worker in Worker.objects.alive()}
            processes = [process for process in self.deployment.get_workers() if process.pid in started_pids]
            has_running_job = self.jobs.filter(state="running").exists()
            return has_running_job and [process for process in processes if process.cpu_percent(0.1)]

        return self.rng.choice(wait_until(find_busy_workers, TIMEOUT_SECONDS))

    def kill_worker_and_web_server(self):
        self.choose_busy_worker().kill()
        time.sleep(self.rng.uniform(0, 1))
        web_process = self.rng.choice(wait_until(self.deployment.get_web_processes))
        web_process.kill()
        wait_until(lambda: not web_process.is_running() or web_process.status() == psutil.STATUS_ZOMBIE)

    def freeze_worker(self):
        """Suspend a worker inside a transaction, while it holds a lock that raters and other workers need."""
        worker = self.choose_busy_worker()

        def suspend_if_holding_lock():
            worker.suspend()
            if self.deployment.is_locked() and self.deployment.is_locked():
                return True
            worker.resume()
            self.replenish_jobs()

        wait_until(suspend_if_holding_lock, TIMEOUT_SECONDS)
        stalled_jobs = self.jobs.filter(state="running", renewed_at__lt=timezone.now())
        time.sleep(LEASE_SECONDS)
        wait_until(lambda: not stalled_jobs.exists(), TIMEOUT_SECONDS)
        with suppress(psutil.NoSuchProcess):  # `serve` kills a frozen worker that it supervises.
            worker.resume()

    def fill_disk(self):
        retry_count = self.simulator.retry_count
        with self.deployment.keep_disk_full():
            wait_until(lambda: self.simulator.retry_count > retry_count, TIMEOUT_SECONDS)
            time.sleep(LEASE_SECONDS + 1)
        wait_until(self.is_database_available, TIMEOUT_SECONDS)

    def is_database_available(self):
        connection.close()
        with suppress(OperationalError):
            return self.jobs.exists()

    def drain_jobs(self):
        unfinished_jobs = Job.objects.unfinished()
        wait_until(lambda: not unfinished_jobs.exists(), TIMEOUT_SECONDS)
        # The workers are now idle, so this wave is generated only if the broker still delivers messages to them.
        self.add_wave()
        wait_until(lambda: not unfinished_jobs.exists(), TIMEOUT_SECONDS)

    def verify_invariants(self):
        simulator, logs = self.simulator, self.deployment.read_logs()
        assert not simulator.errors, simulator.errors
        assert sorted(Vote.objects.values_list("trial__token", "choices__choice")) == sorted(
            simulator.acknowledged_votes.items()
        )

        pair_counts = Counter(self.pairs.values_list("scene__key", "comparison__a__alpha", "state"))
        assert pair_counts == {(str(seed), alpha, "ready"): 1 for seed in range(self.seed_count) for alpha in ALPHAS}
        digests = dict(Stimulus.objects.filter(wave__study__slug=SLUG).values_list("pk", "digest"))
        assert self.first_digests.items() <= digests.items(), "The image of a stimulus was replaced."
        assert all(compute_image_digest(read_image_pixels(digest)) == digest for digest in set(digests.values()))
        assert set(self.jobs.values_list("state", flat=True)) == {"done"}
        assignment_counts = dict(self.pairs.values_list("pk", "assignment_count"))
        update_assignment_counts(list(assignment_counts))
        assert dict(self.pairs.values_list("pk", "assignment_count")) == assignment_counts
        if connection.vendor == "sqlite":
            assert connection.cursor().execute("PRAGMA integrity_check").fetchall() == [("ok",)]

        failed_jobs = Job.objects.filter(wave__study__slug=FAILING_SLUG)
        # An invalid checkpoint is not retryable, so its job fails at the first error.
        assert set(failed_jobs.values_list("state", "error_count")) == {("failed", 1)}
        assert "unknown format" in failed_jobs[0].error, failed_jobs[0].error
        tokens = [*simulator.rater_tokens, *Trial.objects.values_list("token", flat=True)]
        assert not [token for token in tokens if token in logs]
        print(
            f"Passed: {len(simulator.acknowledged_votes):,} simulated votes acknowledged and stored once, "
            f"{simulator.retry_count:,} requests retried, {len(pair_counts):,} pairs generated once, "
            f"{logs.count('Traceback')} tracebacks logged.\n"
            f"The job with an invalid checkpoint failed: {failed_jobs[0].error}"
        )
        # No fault should log a traceback, so show the first for diagnosis.
        if (index := logs.find("Traceback")) >= 0:
            print(logs[max(0, index - 500) : index + 10_000])
