"""The WGAN-GP for tables, its fitness and its metrics, including failure modes that other synthesisers have."""

import json
from concurrent.futures import CancelledError

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from scipy import stats

from generation.engine.errors import EngineError
from generation.engine.training.wasserstein import (
    WassersteinConfig,
    compute_critic_loss,
    compute_gradient_penalty,
    compute_score_loss,
)
from generation.engine.tuning.checkpoints import attach_checkpoint
from generation.engine.tuning.search import CandidateRun
from generation.engine.tuning.tables.critic import Critic
from generation.engine.tuning.tables.fitness import FitnessFunction
from generation.engine.tuning.tables.metrics import compute_copy_fraction, compute_metrics
from generation.engine.tuning.tables.model import MODEL_FILE, load_table_model
from generation.engine.tuning.tables.networks import NOISE_DIM, DenseNetwork, count_weights
from generation.engine.tuning.tables.problem import TableProblem
from generation.engine.tuning.tables.splits import split_table
from generation.engine.tuning.tables.training import TableTrainer, TrainingData
from generation.tuning.reading import ParseOptions, read_splits
from generation.tuning.writing import write_sample

GENOME = (64, 2e-3, 0.5, 0.9, 2, 10)


@pytest.fixture
def train_model(tmp_path):
    """Train a model on a table that is read from a CSV file, as a user's is."""

    def train(table, update_count=10, genome=GENOME):
        pd.DataFrame(table).to_csv(tmp_path / "real.csv", index=False)
        result = TableProblem(read_splits(tmp_path / "real.csv", 0, ParseOptions())).train(
            CandidateRun(genome, 0, update_count, True)
        )
        assert 0 < result.fitness <= 1
        (tmp_path / MODEL_FILE).write_bytes(result.files[MODEL_FILE])
        return load_table_model(tmp_path)

    return train


@pytest.fixture
def write_and_read_sample(tmp_path):
    def write(model, row_count=4000):
        write_sample(model, tmp_path / "synthetic.csv", row_count, 0)
        return pd.read_csv(tmp_path / "synthetic.csv", dtype=str, keep_default_na=False)

    return write


@pytest.mark.parametrize("shape", [(1, 5), (17, 5), (4, 3, 8, 8)])
def test_the_penalty_takes_one_norm_for_each_sample(shape):
    weights = torch.nn.functional.normalize(torch.randn(shape[1:]).flatten(), dim=0)
    samples = torch.randn(shape)

    losses = [
        float(compute_critic_loss(lambda x, k=k: x.flatten(1) @ weights * k, samples, samples, 10)) for k in (1, 3)
    ]

    assert losses == pytest.approx([0, 40], abs=1e-3)


def test_a_flat_critic_on_identical_rows_has_a_finite_gradient():
    weights, rows = torch.zeros(3, requires_grad=True), torch.ones(20, 3)

    compute_critic_loss(lambda x: x @ weights, rows, rows, 10).backward()

    assert weights.grad.isfinite().all()


def build_degenerate_tables(real):
    rng = np.random.default_rng(0)
    return {
        "shuffled": rng.permuted(real, axis=0),
        "constant": np.tile(np.nanquantile(real, 0.5, axis=0, method="lower"), (len(real), 1)),
        "saturated": np.tile(np.nanmax(real, axis=0) + 1, (len(real), 1)),
        "one row repeated": np.tile(real[0], (len(real), 1)),
    }


def test_degenerate_tables_have_lower_fitness_than_real_rows(people):
    splits = split_table(people, 0)
    fitness = FitnessFunction(splits.columns, splits.validation)

    assert fitness(splits.validation) == 1
    assert all(
        fitness(table) < fitness(splits.training) - 0.2 for table in build_degenerate_tables(splits.training).values()
    )


@pytest.mark.parametrize("path", ["adult/adult.csv", "give_me_some_credit/cs-training.csv.zip"])
def test_degenerate_tables_have_lower_fitness_on_the_reference_tables(reference_directory, path):
    splits = read_splits(reference_directory / "tables" / path, 0, ParseOptions())
    fitness, real = FitnessFunction(splits.columns, splits.validation), splits.training[:20_000]

    assert fitness(real) > 0.98
    assert all(fitness(table) < fitness(real) - 0.03 for table in build_degenerate_tables(real).values())


def test_training_learns_how_columns_depend_on_each_other(train_model, people):
    sample = train_model(people, update_count=400).sample(3000)

    assert sample["age"].astype(float).corr(sample["pay"], method="spearman") > 0.8
    assert ((sample["pay"] > 1000) == (sample["role"] == "lead")).mean() > 0.85
    assert stats.ks_2samp(sample["pay"], people["pay"]).statistic < 0.12


def test_the_search_never_sees_the_test_rows(people):
    splits = split_table(people, 0)
    initial = TableProblem(splits).train(CandidateRun(GENOME, 0, 2)).fitness
    splits.test[:] = np.nan

    assert len(splits.training) + len(splits.validation) + len(splits.test) == len(people)
    assert TableProblem(splits).train(CandidateRun(GENOME, 0, 2)).fitness == initial


def test_a_candidate_with_an_excessive_learning_rate_ranks_last(people):
    problem = TableProblem(split_table(people, 0))
    normal_fitness, large_rate_fitness, overflow_fitness = (
        problem.train(CandidateRun((64, rate, *GENOME[2:]), 0, 10)).fitness for rate in (1e-3, 10, 1e20)
    )

    assert (large_rate_fitness or 0) < normal_fitness
    assert overflow_fitness is None


@pytest.mark.parametrize("batch_size", [17, 500])
def test_fewer_rows_than_a_batch_still_train(people, batch_size):
    trainer = TableTrainer(
        TrainingData(split_table(people[:12], 0)), WassersteinConfig(batch_size, *GENOME[1:]), 0, torch.float32
    )
    initial = [network.weights.clone() for network in (trainer.generator, trainer.critic)]

    assert trainer.train(1, lambda: None)
    assert (trainer.generator.weights != initial[0]).float().mean() > 0.5
    assert (trainer.critic.weights != initial[1]).float().mean() > 0.5
    assert trainer.generator.layers[0][0].shape[0] == NOISE_DIM


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_trainer_resumes_from_its_checkpoint_to_the_same_weights(people, tmp_path, dtype):
    data, config = TrainingData(split_table(people, 0)), WassersteinConfig(4, *GENOME[1:])
    uninterrupted, stopped, resumed = (TableTrainer(data, config, 0, dtype) for _ in range(3))
    uninterrupted.train(3, lambda: None)

    def stop():
        raise CancelledError

    with pytest.raises(CancelledError):
        stopped.train(3, attach_checkpoint(stopped, tmp_path / "checkpoint", stop))
    on_step = attach_checkpoint(resumed, tmp_path / "checkpoint", lambda: None)

    assert resumed.step_count == 1
    assert resumed.train(3, on_step)
    assert torch.equal(resumed.averaged_weights, uninterrupted.averaged_weights)


def test_the_critic_trains_with_its_dropout_on(people):
    trainer = TableTrainer(data := TrainingData(split_table(people, 0)), WassersteinConfig(*GENOME), 0, torch.float32)
    rows = data.sample_batch(GENOME[0], trainer.rng)

    assert not torch.equal(trainer.critic.compute_input_gradient(rows), trainer.critic.compute_input_gradient(rows))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.1)])
def test_critic_gradients_match_autograd(people, dtype, tolerance):
    data, rng = TrainingData(split_table(people, 0)), torch.Generator().manual_seed(0)
    critic, rows = Critic(data.layout, 17, rng, dtype), data.sample_batch(3 * 17, rng).to(dtype)
    critic.compute_weights += 0.02 * torch.randn(len(critic.compute_weights), generator=rng)
    critic.dropout_mask.fill_(1)
    reference_network = DenseNetwork(critic.widths, critic.compute_weights.float().clone().requires_grad_())

    def compute_scores(x):
        for weight, bias in reference_network.layers[:-1]:
            x = (x @ weight + bias).relu()
        return x @ reference_network.layers[-1][0] + reference_network.layers[-1][1]

    interpolated = rows[34:].float().clone().requires_grad_()
    (input_gradient,) = torch.autograd.grad(compute_scores(interpolated).sum(), interpolated, create_graph=True)
    (expected,) = torch.autograd.grad(
        compute_score_loss(compute_scores(rows[:34].float())) + compute_gradient_penalty(input_gradient, 10),
        reference_network.weights,
    )

    assert (critic.compute_input_gradient(interpolated) - input_gradient).norm() <= tolerance * input_gradient.norm()
    actual = DenseNetwork(critic.widths, critic.compute_weight_gradient(rows, 10).float())
    for actual_part, expected_part in zip(
        actual.parameters, DenseNetwork(critic.widths, expected).parameters, strict=True
    ):
        assert (actual_part - expected_part).norm() <= tolerance * (expected_part.norm() + 0.01)


def test_missing_values_keep_their_rate_and_integers_stay_integers(train_model, write_and_read_sample):
    table = {
        "x": [1.5, None, 2.5, 4] * 250,
        "c": ["a", "b", None, "a"] * 250,
        "n": pd.array([25, 30, None, 40, 45] * 200, "Int64"),
        "many": pd.array([None if n % 10 == 0 else n % 97 for n in range(1000)], "Int64"),
    }

    sample = write_and_read_sample(train_model(table))

    assert (sample == "").mean().tolist() == pytest.approx([0.25, 0.25, 0.2, 0.1], abs=0.04)
    assert [set(sample[name]) for name in "cn"] == [{"a", "b", ""}, {"25", "30", "", "40", "45"}]
    assert sample["many"].str.fullmatch(r"\d*").all()


def test_ranges_zeros_heavy_tails_and_constants_are_kept(train_model):
    rng = np.random.default_rng(0)
    real = pd.DataFrame(
        {
            "gain": np.where(np.arange(1000) % 10, 0, rng.integers(1, 10**5, 1000)),
            "day": rng.integers(1, 32, 1000),
            "tail": np.round(rng.pareto(0.5, 1000), 2),
            "k": 7,
        }
    )

    sample = train_model(real, update_count=30).sample(4000).astype(float)

    assert ((sample >= real.min()) & (sample <= real.max())).all(axis=None)
    assert (sample["gain"] == 0).mean() == pytest.approx(0.9, abs=0.03)
    assert 1 < sample["tail"].median() < 10 < 1000 < sample["tail"].max()
    assert set(sample["k"]) == {7}


def test_extreme_values_of_a_long_column_are_neither_stored_nor_generated(train_model):
    pay = np.r_[np.arange(39_999) % 5000, 3_000_000]

    model = train_model({"pay": pay, "lead": pay > 4000}, update_count=1)

    assert 3_000_000 in split_table(pd.DataFrame({"pay": pay}), 0).training
    assert max(model.card.columns[0].remainder) == pytest.approx(4999, abs=1)
    assert model.sample(50_000)["pay"].max() <= 4999


@pytest.mark.parametrize("row_count", [12, 60, 2000])
def test_model_and_report_contain_no_number_of_a_single_row(tmp_path, row_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "salary": rng.lognormal(11, 1, row_count),
            "grade": np.r_[np.resize([30_000.0, 40_000.0], row_count - 4), rng.uniform(5e4, 9e5, 4)],
            "bonus": np.r_[np.zeros(row_count - 2), rng.uniform(1e3, 9e3, 2)],
            "award": np.r_[np.full(row_count - 2, np.nan), rng.uniform(1e3, 9e3, 2)],
        }
    )
    problem = TableProblem(split_table(frame, 0))
    problem.train(CandidateRun(GENOME, 0, 1, True)).write_files(tmp_path)
    model, stored_numbers = load_table_model(tmp_path), []

    for text in (model.card.model_dump_json(), json.dumps(problem.build_report(tmp_path, None, 0, lambda: None))):
        json.loads(text, parse_float=lambda number: stored_numbers.append(float(number)))

    value_counts = frame.stack().value_counts()
    single_row_values = value_counts.index[value_counts == 1]
    assert len(single_row_values) == row_count + 8
    assert set(single_row_values).isdisjoint([*stored_numbers, *model.sample_values(5000, 0).ravel()])
    assert frame["salary"].min() < min(model.card.columns[0].remainder)
    assert frame["salary"].max() > max(model.card.columns[0].remainder)


def test_model_file_of_format_1_loads(tmp_path):
    pay = {
        "name": "pay",
        "kind": "number",
        "labels": [],
        "levels": [],
        "rest": [10, 90],
        "reach": 2,
        "shares": [1],
    }
    ids = [{"name": "id", "prefix": "", "first": 100}]
    card = {"format": 1, "names": ["id", "pay"], "columns": [pay | {"decimals": 0, "step": 1}], "ids": ids}
    weights = torch.zeros(count_weights((NOISE_DIM, 128, 256, 512, 1)))
    save_file({"generator": weights}, tmp_path / MODEL_FILE, {"table": json.dumps(card | {"settings": {}})})

    assert load_table_model(tmp_path).sample(2).to_dict("list") == {"id": [100, 101], "pay": [50, 50]}


def test_a_nearly_constant_column_does_not_collapse(train_model):
    sample = train_model({"k": [7] * 100, "x": [0] * 95 + [1e6, 2e6, 3e6, 4e6, 5e6]}).sample(2000)

    assert 0.01 < (sample["x"] >= 1e6).mean() < 0.1


def test_dates_stay_dates_within_their_range(train_model, write_and_read_sample):
    days = pd.Series(pd.date_range("2020-01-01", periods=300)).where(np.arange(300) % 6 > 0)

    sample = write_and_read_sample(
        train_model({"day": days, "moment": pd.date_range("1969-12-31", periods=300, freq="617s")})
    )

    present = sample["day"][sample["day"] != ""]
    assert present.str.fullmatch(r"2020-\d\d-\d\d").all()
    assert present.max() <= "2020-10-26"
    assert min(present.nunique(), sample["moment"].nunique()) > 100
    assert sample["moment"].str.fullmatch(r"(1969-12-31|1970-01-0[123]) \d\d:\d\d:\d\d").all()


def test_ids_are_never_copied_and_never_repeat(train_model, write_and_read_sample, people):
    ids = {"email": [f"p{n}@example.org" for n in range(2000)], "customer_id": np.arange(2000) * 7 + 100}

    model = train_model(ids | {"age": people["age"]})
    sample = write_and_read_sample(model, 5000)

    assert model.layout.width == 1
    assert list(sample) == ["email", "customer_id", "age"]
    assert all(sample[name].is_unique and not set(sample[name]) & set(map(str, ids[name])) for name in ids)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"id": [f"u{n}" for n in range(50)]}, "nothing to learn"),
        ({"a": [1] * 20, "b": ["x"] * 20}, "nothing to learn"),
        ({"a": [1.5, 2.5]}, "at least 10 rows"),
        ({f"c{n}": [0.5, 1] * 10 for n in range(101)}, "at most 100 columns"),
    ],
)
def test_unlearnable_table_error_names_the_cause(table, message):
    with pytest.raises(EngineError, match=message):
        split_table(pd.DataFrame(table), 0)


def test_a_category_cannot_become_a_spreadsheet_formula(train_model, write_and_read_sample):
    sample = write_and_read_sample(train_model({"=name": ["=1+1", "reference_network"] * 20}, update_count=1), 50)

    assert set(sample["'=name"]) == {"'=1+1", "reference_network"}


def test_a_saved_model_samples_any_number_of_rows_by_its_seed(train_model, people):
    model = train_model(people, update_count=1)

    assert model.sample(5000)[:3].equals(model.sample(3))
    assert not model.sample(3, seed=1).equals(model.sample(3))
    with pytest.raises(EngineError, match="A sample has 1 to"):
        model.sample(0)


def test_a_damaged_model_is_rejected(train_model, people, tmp_path):
    model, path = train_model(people, update_count=1), tmp_path / "damaged"
    weights, card = model.generator.weights, {"table": model.card.model_dump_json()}
    for tensors, metadata in (({"generator": weights[1:]}, card), ({"generator": weights / 0}, card), ({}, {"a": "b"})):
        save_file({name: value.clone() for name, value in tensors.items()}, path, metadata)
        with pytest.raises(EngineError, match="not a valid table model"):
            load_table_model(path)


def test_the_thesis_metrics_match_their_definitions(people):
    splits = split_table(people, 0)
    real, other = splits.test, splits.training[: len(splits.test)]
    first, second = (pd.DataFrame(values[:, :2]) for values in (real, other))
    frequencies = [np.bincount(values[:, 2].astype(int)) / len(real) for values in (other, real)]
    scores = [
        *(1 - stats.ks_2samp(first[n], second[n]).statistic for n in range(2)),
        stats.chisquare(*frequencies).pvalue,
    ]

    actual = compute_metrics(splits.columns, real, other)

    assert actual.summary_distance == pytest.approx(np.linalg.norm(first.describe() - second.describe()))
    assert actual.shape_score == pytest.approx(np.mean(scores))
    assert actual.covariance_distance == pytest.approx(np.linalg.norm(np.cov(first.T) - np.cov(second.T)))


def test_a_copy_equals_a_training_row_in_every_column_including_missing_values():
    training = np.array([[1, np.nan], [0, 2]])

    assert compute_copy_fraction(np.array([[1, np.nan], [-0.0, 2], [1, 2], [0, np.nan]]), training) == 0.5
