from tests.support.processes import PROJECT_ROOT, run_command


def test_help_lists_every_product_command_without_creating_a_database(tmp_path):
    output = run_command("help", EVOLGAN_DATA_DIR=tmp_path).stdout

    for app_path in ("console", "evolgan_study/server"):
        listed_names = output.partition(f"[{app_path.rpartition('/')[2]}]\n")[2].partition("\n\n")[0].split()
        module_paths = (PROJECT_ROOT / app_path / "management/commands").glob("[a-z]*.py")
        assert listed_names == sorted(path.stem for path in module_paths) != []
    assert not (tmp_path / "db.sqlite3").exists()
