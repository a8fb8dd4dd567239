"""Stream the lines of votes.csv and trials.csv, so that memory use does not grow with the number of votes."""

from collections.abc import Iterator
from functools import cache
from itertools import batched, islice

import numpy as np
from django.db import connection
from django.db.models import Max

from analytics.exports.dictionary import CHOICE_COLUMNS, VOTE_COLUMNS
from analytics.interim_analyses import get_vote_limit
from analytics.votes.database import (
    CHOICES_BY_CODE,
    SCORE_GAIN_SQL,
    STIMULUS_JOINS_SQL,
    build_choice_sql,
    fetch_batches,
    is_primary_comparison,
    load_criteria,
    unpack_choice_code,
)
from evolgan_core.files.csv import encode_cells
from raters.counting import get_counted_votes
from raters.models import Trial, Vote
from studies.models import Comparison, Study
from studies.scene_groups import get_scene_groups


def _concatenate_cells(*expressions: str) -> str:
    """Return SQL that encodes `expressions`, which need no quoting, as CSV cells. Python would take longer."""
    return " || ".join(f"',' || COALESCE(CAST({expression} AS TEXT), '')" for expression in expressions)


RESPONSE_CELLS_SQL = _concatenate_cells(
    "v.response_ms", "CASE WHEN v.late THEN 1 ELSE 0 END", "v.viewport_width", "v.viewport_height"
)
POSITION_CELLS_SQL = _concatenate_cells("b.number", "t.position + 1", "SUBSTR(CAST(v.cast_at AS TEXT), 1, 19)")
SELECT_TEMPLATE = f"""
    SELECT b.rater_id, t.kind, {{packed_choices}}, p.scene_id, p.comparison_id, t.a_on_left, t.target_on_left,
        w.number, p.identical, {SCORE_GAIN_SQL}, {RESPONSE_CELLS_SQL}, v.scale, v.layout, {POSITION_CELLS_SQL}
    FROM raters_rater r
    JOIN raters_block b ON b.rater_id = r.id
    JOIN raters_trial t ON t.block_id = b.id
    {{vote_join}} raters_vote v ON v.trial_id = t.id {{choice_joins}}
    JOIN studies_pair p ON p.id = t.pair_id
    JOIN studies_wave w ON w.id = p.wave_id {STIMULUS_JOINS_SQL}
"""
VOTE_BATCH_SIZE = 5_000
CHECK_KIND = Trial.Kind.CHECK.value

# The first cell of a rater's lines, their `excluded` value, and their questionnaire cells.
type RaterCells = tuple[str, int, str]


class TrialLineEncoder:
    """Encodes rows in the column order of StudyExport.get_columns. Each distinct text is encoded only once."""

    def __init__(self, study: Study, tag_names: list[str]) -> None:
        self.study = study
        criteria, scene_groups = load_criteria(study), get_scene_groups(study)
        self.choice_sql = build_choice_sql(criteria)
        # By scene id: the `scene` cell, the `scene_group` cell, and the prompt and tag cells that end a line.
        self.scene_cells = {
            pk: (
                encode_cells([key]),
                encode_cells([scene_groups[key]]),
                encode_cells([prompt, *map(tags.get, tag_names)]) + "\r\n",
            )
            for pk, key, prompt, tags in study.scenes.values_list("pk", "key", "caption", "tags").iterator()
        }
        self.empty_line_end = "," * (len(CHOICE_COLUMNS) + len(tag_names)) + "\r\n"
        self.question_keys = [question.key for question in study.spec.questions]
        comparisons = study.comparisons.select_related("a", "b").in_bulk()
        primary_ids = {pk for pk, comparison in comparisons.items() if is_primary_comparison(study, comparison)}
        family_size = len(primary_ids) * sum(criterion.is_primary for criterion in criteria)

        @cache
        def encode_choice(
            comparison_id: int,
            a_on_left: bool,
            target_on_left: bool | None,
            is_check: bool,
            is_primary: bool,
            code: int,
        ) -> str:
            comparison, choice = comparisons[comparison_id], CHOICES_BY_CODE[code]
            cells = _get_comparison_cells(comparison, a_on_left, target_on_left, is_check, choice)
            return encode_cells(
                [*cells, int(is_primary and comparison_id in primary_ids and not is_check), family_size]
            )

        @cache
        def unpack_choices(packed_choices: int) -> list[tuple[str, bool, int]]:
            """Return the `criterion` cell, whether the criterion is primary, and the choice's code, for each line."""
            return [
                (encode_cells([criterion.key]), criterion.is_primary, unpack_choice_code(packed_choices, index))
                for index, criterion in enumerate(criteria)
            ]

        self._encode_choice, self._unpack_choices = encode_choice, unpack_choices
        self._encode_text = cache(lambda text: encode_cells([text]))

    def _load_rater_cells(self, rows: list[tuple]) -> dict[int, RaterCells]:
        """Return the cells of the raters of `rows`, by id. The number of raters grows with the number of votes."""
        raters = self.study.raters.filter(pk__in={row[0] for row in rows})
        return {
            pk: (
                encode_cells([pseudonym]).removeprefix(","),
                int(bool(reason)),
                encode_cells(answers.get(key, "") for key in self.question_keys),
            )
            for pk, pseudonym, reason, answers in raters.values_list("pk", "pseudonym", "exclusion_reason", "answers")
        }

    def _encode_vote(self, row: tuple, rater_cells: RaterCells, trial_cells: str = "") -> str:
        """Encode one line per criterion. `trial_cells` are the cells that only trials.csv has."""
        (
            _,
            kind,
            packed_choices,
            scene_id,
            comparison_id,
            a_on_left,
            target_on_left,
            wave,
            is_identical,
            gain,
            response_cells,
            scale,
            layout,
            position_cells,
        ) = row
        if is_check := kind == CHECK_KIND:
            is_identical, gain = False, None
        rater_cell, _, answer_cells = rater_cells
        scene_cell, scene_group_cell, line_end = self.scene_cells[scene_id]
        vote_cells = (
            f",{wave},{is_identical:d},{'' if gain is None else gain}{response_cells},{'' if scale is None else scale}"
            f"{self._encode_text(layout)}{position_cells}{scene_group_cell}{trial_cells}{answer_cells}"
        )
        lines = ""
        for criterion_cell, is_primary, code in self._unpack_choices(packed_choices):
            choice_cells = self._encode_choice(comparison_id, a_on_left, target_on_left, is_check, is_primary, code)
            lines += f"{rater_cell}{scene_cell}{choice_cells}{vote_cells}{criterion_cell}{line_end}"
        return lines

    def iter_vote_chunks(self) -> Iterator[str]:
        sql = SELECT_TEMPLATE.format(vote_join="JOIN", **self.choice_sql)
        vote_ids = islice(_iter_counted_vote_ids(self.study), get_vote_limit(self.study))
        for batch in batched(vote_ids, VOTE_BATCH_SIZE, strict=False):
            with connection.cursor() as cursor:
                # With literal ids, each batch would add 400 kB to sqlite3's cache of 128 prepared statements.
                cursor.execute(f"{sql} WHERE v.id IN ({', '.join(['%s'] * len(batch))}) ORDER BY v.id", batch)
                rows = cursor.fetchall()
            cells_by_rater = self._load_rater_cells(rows)
            yield "".join([self._encode_vote(row, cells_by_rater[row[0]]) for row in rows])

    def iter_trial_chunks(self) -> Iterator[str]:
        unfinished_block = None
        sql = SELECT_TEMPLATE.format(vote_join="LEFT JOIN", **self.choice_sql)
        sql += "WHERE r.study_id = %s ORDER BY r.id, b.number, t.position"
        for rows in fetch_batches(sql, [self.study.pk]):
            lines, cells_by_rater = [], self._load_rater_cells(rows)
            for row in rows:
                rater_id, kind, packed_choices = row[:3]
                rater_cell, excluded, answer_cells = rater_cells = cells_by_rater[rater_id]
                if packed_choices is not None:
                    lines.append(self._encode_vote(row, rater_cells, f",{kind},1,{excluded}"))
                    continue
                _, block_number, position, _ = row[-1].split(",")
                # Only a block's first unanswered trial has been displayed, so the later ones are omitted.
                if unfinished_block != (rater_id, block_number):
                    unfinished_block = (rater_id, block_number)
                    # The other cells stay empty, because they would unblind a trial that can still be answered.
                    values = {"block": block_number, "position": position}
                    cells = encode_cells(map(values.get, list(VOTE_COLUMNS)[1:]))
                    lines.append(f"{rater_cell}{cells},{kind},0,{excluded}{answer_cells}{self.empty_line_end}")
            yield "".join(lines)


def _iter_counted_vote_ids(study: Study) -> Iterator[int]:
    """Yield the ids in ascending order. A bitmap sorts them, because pysqlite3 would hold an ORDER BY in memory."""
    bitmap = np.zeros(Vote.objects.aggregate(max_id=Max("pk", default=0))["max_id"] // 8 + 1, np.uint8)
    votes = get_counted_votes().filter(trial__block__rater__study=study).order_by().values_list("pk")
    for rows in fetch_batches(*votes.query.sql_with_params()):
        byte_indices, bit_indices = np.divmod([vote_id for (vote_id,) in rows], 8)
        np.bitwise_or.at(bitmap, byte_indices, (1 << bit_indices).astype(np.uint8))
    for start in range(0, len(bitmap), VOTE_BATCH_SIZE):
        bits = np.unpackbits(bitmap[start : start + VOTE_BATCH_SIZE], bitorder="little")
        yield from (8 * start + np.flatnonzero(bits)).tolist()


def _get_comparison_cells(
    comparison: Comparison, a_on_left: bool, target_on_left: bool | None, is_check: bool, choice: str
) -> list[object]:
    """Return the values of the columns from `left` to `baseline`."""
    a, b = comparison.a, comparison.a if is_check else comparison.b
    sides = [(a, a.label), (b, f"{b.label} (degraded)" if is_check else b.label)][:: 1 if a_on_left else -1]
    labels = {"left": sides[0][1], "right": sides[1][1]}
    if target_on_left is not None:
        labels["left" if target_on_left else "right"] += " (instructed)"
    baseline_labels = [condition.label for condition in (a, b) if condition.is_baseline and not is_check]
    return [
        *labels.values(),
        labels.get(choice, choice),
        choice,
        *(getattr(condition, name) for condition, _ in sides for name in ("dataset", "scorer", "budget", "alpha")),
        a.label,
        "both" if len(baseline_labels) == 2 else "".join(baseline_labels),
    ]
