"""Compare the default search with CTGAN on Adult, using SDMetrics and a classifier.

python -m benchmarks.ctgan_peer

Parts of CTGAN and SDMetrics are not open source, so install them only in a temporary environment:
pip install ctgan scikit-learn sdmetrics
"""

import time
from functools import partial

import numpy as np
import pandas as pd
from ctgan import CTGAN
from sdmetrics.reports import QualityReport
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.tables import SEEDS, DefaultSearch, get_or_compute

from generation.engine.tuning.tables.splits import TableSplits

TARGET_COLUMN = "income"
HEADER = "shape error and pair error against the seen rows, both against the test rows, AUC on the test rows"


class TimedCtgan(CTGAN):
    """CTGAN with its default settings, except that a CPU-time limit replaces the number of epochs."""

    def fit_with_time_limit(self, table: pd.DataFrame, category_names: list[str], cpu_seconds: float) -> None:
        self._epochs, self.deadline = 10**6, time.process_time() + cpu_seconds
        try:
            self.fit(table, category_names)
        except TimeoutError:
            self.epoch_count = len(self.loss_values)

    def _apply_activate(self, data):
        if self.deadline and time.process_time() > self.deadline:
            self.deadline = None
            raise TimeoutError
        return super()._apply_activate(data)


def get_category_names(splits: TableSplits) -> list[str]:
    return [column.name for column in splits.columns if column.kind == "category"]


def build_frame(splits: TableSplits, values: np.ndarray) -> pd.DataFrame:
    """Categories remain indices. Adult's question mark is a category."""
    return pd.DataFrame(values, columns=[column.name for column in splits.columns]).astype(int)


def get_seen_rows(splits: TableSplits) -> pd.DataFrame:
    """CTGAN also trains on the search's validation rows."""
    return build_frame(splits, np.concatenate([splits.training, splits.validation]))


def compute_errors(splits: TableSplits, real: pd.DataFrame, synthetic: pd.DataFrame) -> list[float]:
    columns = {name: {"sdtype": "categorical" if name in get_category_names(splits) else "numerical"} for name in real}
    report = QualityReport()
    # Otherwise only strongly related pairs would count.
    report.real_correlation_threshold = report.real_association_threshold = 0
    report.generate({"adult": real}, {"adult": synthetic}, {"tables": {"adult": {"columns": columns}}}, verbose=False)
    pair_scores = report.get_details("Column Pair Trends")["Score"]
    assert pair_scores.count() == real.shape[1] * (real.shape[1] - 1) / 2
    return [1 - report.get_details("Column Shapes")["Score"].mean(), 1 - pair_scores.mean()]


def evaluate_sample(splits: TableSplits, synthetic: pd.DataFrame) -> list[float]:
    seen_rows, test_rows = get_seen_rows(splits), build_frame(splits, splits.test)
    feature_names = [name for name in test_rows if name != TARGET_COLUMN]
    classifier = HistGradientBoostingClassifier(
        categorical_features=[name in get_category_names(splits) for name in feature_names], random_state=0
    ).fit(synthetic[feature_names], synthetic[TARGET_COLUMN])
    auc = roc_auc_score(test_rows[TARGET_COLUMN], classifier.predict_proba(test_rows[feature_names])[:, 1])
    return [*compute_errors(splits, seen_rows, synthetic), *compute_errors(splits, test_rows, synthetic), auc]


def run_ctgan(splits: TableSplits, seed: int, cpu_seconds: float) -> dict:
    model, seen_rows, start_time = TimedCtgan(enable_gpu=False), get_seen_rows(splits), time.process_time()
    model.set_random_state(seed)
    model.fit_with_time_limit(seen_rows, get_category_names(splits), cpu_seconds)
    elapsed_seconds = time.process_time() - start_time
    scores = evaluate_sample(splits, model.sample(len(seen_rows)))
    return {"seconds": elapsed_seconds, "epochs": model.epoch_count, "scores": scores}


def main() -> None:
    print(HEADER)
    scores: dict[str, list] = {"tuned": [], "CTGAN": [], "columns alone": [], "real rows": []}
    for seed in SEEDS:
        default = DefaultSearch("adult", seed)
        splits, rng = default.problem.splits, np.random.default_rng(seed)
        seen_rows = get_seen_rows(splits)
        ctgan = get_or_compute(f"adult-{seed}-ctgan", partial(run_ctgan, splits, seed, default.cpu_seconds))
        tuned_values = default.load_model(default.search.winner).sample_values(len(seen_rows), seed)
        scores["tuned"].append(evaluate_sample(splits, build_frame(splits, tuned_values)))
        scores["CTGAN"].append(ctgan["scores"])
        scores["columns alone"].append(
            evaluate_sample(splits, seen_rows.apply(partial(rng.choice, size=len(seen_rows))))
        )
        scores["real rows"].append(evaluate_sample(splits, seen_rows.sample(frac=1, replace=True, random_state=seed)))
        print(
            f"seed {seed}: {default.cpu_seconds:.0f} s for the search, "
            f"{ctgan['seconds']:.0f} s for {ctgan['epochs']} epochs"
        )
        for name, values in scores.items():
            print(f"  {name:14}", *(f"{value:.4f}" for value in values[-1]), flush=True)
    print("mean")
    for name, values in scores.items():
        print(f"  {name:14}", *(f"{value:.4f}" for value in np.mean(values, axis=0)))


if __name__ == "__main__":
    main()
