import io
import json
import zipfile

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save

from evolgan_core.files.tables import open_table
from generation.engine.tuning.search import CandidateRun
from generation.engine.tuning.tables.model import MODEL_FILE, load_table_model
from generation.engine.tuning.tables.problem import TABLE_SPACE, TableProblem
from generation.tuning.reading import ParseOptions, read_splits
from generation.tuning.writing import write_sample
from tests.fuzz.harness import get_error_message, run_fuzz_cases
from tests.fuzz.mutations import encode_csv, mutate_bytes, mutate_table, mutate_values
from tests.support.tables import encode_table

TABLE = [["id", "age", "income", "joined", "city", "member"]] + [
    [
        f"P{index:03}",
        str(20 + index % 9),
        f"{index * 137.25 % 900:.2f}",
        f"2020-0{1 + index % 9}-{10 + index % 19}",
        "abc"[index % 3],
        index % 2,
    ]
    for index in range(50)
]
PARSE_OPTIONS = [{}, {}, {}, {"ids": ["age"]}, {"categories": ["income"]}, {"decimal": "comma"}, {"dates": "day-first"}]


@pytest.fixture(autouse=True)
def _reduce_sample_counts(monkeypatch):
    monkeypatch.setattr("generation.engine.tuning.tables.model.CHUNK_ROW_COUNT", 64)
    monkeypatch.setattr("generation.engine.tuning.tables.problem.FINAL_EVALUATION_ROW_COUNT", 64)


def train_model(path, **options):
    problem = TableProblem(read_splits(path, 0, ParseOptions(**options)), torch.float32)
    result = problem.train(CandidateRun(TABLE_SPACE.standard_genome, seed=0, update_count=1, is_final=True))
    assert 0 <= result.fitness <= 1
    (model_path := path.with_name(MODEL_FILE)).write_bytes(result.files[MODEL_FILE])
    return model_path


def sample_model(path):
    write_sample(load_table_model(path), path.with_name("synthetic.csv"), 20, 0)


def test_mutated_table_is_learned_and_sampled_or_rejected(tmp_path):
    def read_input(rng):
        (tmp_path / "table.csv").write_bytes(mutate_table(rng, TABLE[: rng.choice([11, 14, 99, 99])]))
        model_path = train_model(tmp_path / "table.csv", **rng.choice(PARSE_OPTIONS))
        assert not get_error_message(lambda: sample_model(model_path))

    run_fuzz_cases(40, read_input)


def mutate_zip_member(rng, content):
    """Keep the checksums valid, so that the mutation reaches the XML parser."""
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(buffer := io.BytesIO(), "w") as target:
        mutated_name = rng.choice(source.namelist())
        for name in source.namelist():
            target.writestr(name, mutate_bytes(rng, source.read(name)) if name == mutated_name else source.read(name))
    return buffer.getvalue()


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".json", ".jsonl", ".csv.gz", ".parquet.gz"])
def test_mutated_file_of_each_format_is_read_as_text_or_rejected(tmp_path, suffix):
    header, *rows = TABLE[:8]
    nested_value = "" if suffix == ".xlsx" else [{"role": "user", "turns": [1.5]}]
    content = encode_table([[*header, "messages"], *([*row, nested_value] for row in rows)], suffix)

    def read_input(rng):
        if suffix == ".json" and rng.random() < 0.5:
            records = json.loads(content)
            layouts = [records, dict(zip("abc", records, strict=False)), {"data": records}, [header, *rows]]
            mutated_content = json.dumps(mutate_values(rng, rng.choice(layouts)), default=str).encode()
        else:
            mutate = mutate_zip_member if suffix == ".xlsx" and rng.random() < 0.8 else mutate_bytes
            # Almost every mutation breaks the checksum of a gzip file.
            mutated_content = content if rng.random() < 0.05 else mutate(rng, content)
        (path := tmp_path / f"table{suffix}").write_bytes(mutated_content)
        frame = open_table(path, rng.choice([(), header])).read_all(skip_nested=rng.random() < 0.5)
        "".join(frame.to_numpy().flat).encode()

    run_fuzz_cases(60, read_input)


def test_mutated_table_model_is_sampled_or_rejected(tmp_path):
    (tmp_path / "table.csv").write_bytes(encode_csv(TABLE))
    path = train_model(tmp_path / "table.csv")
    with safe_open(path, "pt") as file:
        card, weights = json.loads(file.metadata()["table"]), {"generator": file.get_tensor("generator").clone()}
    valid_content, mutated_path = path.read_bytes(), tmp_path / "mutated"

    def read_input(rng):
        if rng.random() < 0.2:
            mutated_path.write_bytes(mutate_bytes(rng, valid_content))
        else:
            mutated_path.write_bytes(save(weights, {"table": json.dumps(mutate_values(rng, card))}))
        sample_model(mutated_path)

    run_fuzz_cases(150, read_input)


@pytest.mark.parametrize(
    "rows",
    [
        [range(10**4)] * 20,
        [range(100), *([f"{index % 60}x"] * 100 for index in range(3000))],
        [*TABLE, ["x" * 10**7] * 7],
    ],
    ids=["very wide", "very many categories", "very long cells"],
)
def test_table_that_exceeds_a_size_limit_is_rejected(tmp_path, rows):
    (tmp_path / "table.csv").write_bytes(encode_csv(map(list, rows)))

    assert get_error_message(lambda: read_splits(tmp_path / "table.csv", 0, ParseOptions()))


def test_cells_stay_text_under_a_header_that_looks_like_a_value(tmp_path):
    (tmp_path / "table.csv").write_text("0,1.5,True,\n007,1.50,FALSE,1\n7,2,true,01\n")

    cells = open_table(tmp_path / "table.csv").read_all().to_numpy().tolist()

    assert cells == [["007", "1.50", "FALSE", "1"], ["7", "2", "true", "01"]]
