"""Every command and each of its actions, as a new process. Those that train or generate use their smallest settings."""

import shlex
from collections.abc import Callable, Iterator

from django.core.files.storage import default_storage

from benchmarks.sweep.inputs import EXPERIMENT, FINISHED, LEADERBOARD, build_leaderboard_keys
from benchmarks.sweep.site import ADMIN_NAME, RAISED_PLACE_COUNT, Action, Case, Site, add_setup

from console.models import ApiToken
from console.prolific.money import format_decimal
from generation.models import Job, Tuning
from studies.spec.toml import format_study_file, parse_spec

SMALLEST_SEARCH = "--population 2 --generations 0 --updates 1 --final-updates 1 --finalists 1 --retests 1"
# In a command line, {inputs} and {out} are directories, and {factor} is 1 or 10.
PLAIN_COMMANDS = {
    ("backup", ""): "{out}/all.zip",
    ("evolve", ""): "flowers --budget 1 --seeds 1-{factor} --out {out}/evolved",
    ("export", EXPERIMENT): f"{EXPERIMENT} --out {{out}}/export",
    ("export", LEADERBOARD): f"{LEADERBOARD} --out {{out}}/export",
    ("export", "images and preferences"): f"{LEADERBOARD} --out {{out}}/export --pictures --preferences",
    ("models add", ""): "{inputs}/checkpoint.pth --name tiny",
    ("models fetch", ""): "flowers",
    ("models list", ""): "",
    ("models try", ""): "flowers --out {out}/sheet.png",
    ("next_round", ""): FINISHED,
    ("pack", ""): f"{LEADERBOARD} {{out}}/study.zip",
    ("plan", "sample size"): "",
    ("plan", "vote budget"): "--votes {factor}0000 --conditions 20 --scenes {factor}00",
    ("prolific disconnect", ""): LEADERBOARD,
    ("prolific list", ""): LEADERBOARD,
    ("prolific status", ""): LEADERBOARD,
    ("study close", ""): EXPERIMENT,
    ("study list", ""): "",
    ("study pause", ""): LEADERBOARD,
    ("study status", ""): LEADERBOARD,
    ("token create", ""): ADMIN_NAME,
    ("token list", ""): "",
    ("train", ""): "{inputs}/photos --name mine --size 64 --minutes 0.01",
    ("train_scorer", ""): f"{FINISHED} --name taste",
    ("tune", "photographs"): f"{{inputs}}/photos --out {{out}}/search {SMALLEST_SEARCH}",
    ("tune", "table"): f"{{inputs}}/table.csv --out {{out}}/search {SMALLEST_SEARCH}",
    **{("analyze", suffix): f"{{inputs}}/votes.{suffix}" for suffix in ("csv", "parquet", "jsonl", "xlsx")},
    ("analyze", "documents"): "{inputs}/votes.csv --out {out}/report",
}


def _create_case(
    target: str,
    arguments: str | Callable[[Site], str] = "",
    *,
    variant: str = "",
    set_up: Callable[[Site], object] | None = None,
    is_ready: Callable[[str], object] | None = None,
) -> Case:
    def prepare(site: Site) -> Action:
        words = shlex.split(f"{target} {arguments(site) if callable(arguments) else arguments}")
        values = {"inputs": site.input_directory, "out": site.output_directory, "factor": site.size.factor}
        return site.prepare_command(*(word.format(**values) for word in words), is_ready=is_ready)

    return Case("command", target, add_setup(set_up, prepare), variant)


def _write_study_file(site: Site, keys: dict[str, object]) -> None:
    for name in ("models", "renders"):
        (site.output_directory / name).symlink_to(site.input_directory / name)
    (site.output_directory / "study.toml").write_text(format_study_file(parse_spec(keys)))


def _create_seed_case(variant: str, build_keys: Callable[[Site], dict[str, object]], options: str = "") -> Case:
    arguments = f"{{out}}/study.toml {options}"
    return _create_case(
        "seed", arguments, variant=variant, set_up=lambda site: _write_study_file(site, build_keys(site))
    )


def _build_search_keys(site: Site) -> dict[str, object]:
    return {"slug": "new", "evolgan": [{"dataset": "flowers", "seeds": site.size.factor, "budgets": [1]}]}


def _queue_search(site: Site) -> None:
    _write_study_file(site, _build_search_keys(site))
    site.prepare_command("seed", site.output_directory / "study.toml")()


def _use_empty_installation(site: Site, *write_arguments: str) -> None:
    """Write archive.zip with the command `write_arguments`, and give later commands an empty, migrated database."""
    site.prepare_command(*write_arguments, site.output_directory / "archive.zip")()
    site.variables["EVOLGAN_DATA_DIR"] = site.output_directory / "data"
    site.prepare_command("migrate")()


def _copy_table_model(site: Site) -> None:
    for name, key in Tuning.objects.earliest("pk").files.items():
        with default_storage.open(key) as file:
            (site.output_directory / name).write_bytes(file.read())


def _list_cases() -> Iterator[Case]:
    case = _create_case
    for (target, variant), arguments in PLAIN_COMMANDS.items():
        yield case(target, arguments, variant=variant)
    yield case("study open", LEADERBOARD, set_up=Site.pause_leaderboard)
    yield case("token revoke", lambda _: str(ApiToken.objects.earliest("pk").pk))
    yield case("sample", "{out} --rows {factor}0000 --out {out}/rows.csv", set_up=_copy_table_model)
    yield case("import", "{out}/archive.zip", set_up=lambda site: _use_empty_installation(site, "pack", LEADERBOARD))
    yield case("restore", "{out}/archive.zip", set_up=lambda site: _use_empty_installation(site, "backup"))

    yield _create_seed_case("generating", _build_search_keys, "--wait")
    yield _create_seed_case(
        "queueing", lambda site: site.experiment.spec.model_dump(exclude_unset=True) | {"slug": "a"}
    )
    yield _create_seed_case("new images", lambda _: {"slug": "a", "compare": "all", "images": [{"folder": "renders"}]})
    yield _create_seed_case("leaderboard, unchanged", lambda site: build_leaderboard_keys(site.size))

    yield case("serve", "--no-worker --port 0", is_ready=lambda output: "Sign in:" in output)
    yield case("demo", "--no-browser --port 0", is_ready=lambda output: "Rate:" in output)
    yield case("worker", set_up=_queue_search, is_ready=lambda _: not Job.objects.unfinished().exists())

    for action in ("approve", "sync", "resume"):
        yield case(f"prolific {action}", LEADERBOARD, set_up=Site.connect_prolific)
    for action in ("draft", "discard"):
        yield case(f"prolific {action}", LEADERBOARD, set_up=Site.revert_to_prolific_draft)
    yield case("prolific reconnect", LEADERBOARD, set_up=Site.disconnect_prolific)
    yield case(
        "prolific publish",
        lambda site: f"{LEADERBOARD} --confirm-cost {format_decimal(site.quote_cost())}",
        set_up=Site.revert_to_prolific_draft,
    )
    yield case(
        "prolific places",
        lambda site: (
            f"{LEADERBOARD} {RAISED_PLACE_COUNT} --confirm-cost {format_decimal(site.quote_cost(RAISED_PLACE_COUNT))}"
        ),
    )


def list_command_cases() -> list[Case]:
    return list(_list_cases())
