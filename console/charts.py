"""The console's small SVG line charts. They follow the colour theme and are redrawn on each page refresh."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

MAX_POINT_COUNT = 400


@dataclass(frozen=True)
class LineChart:
    """`points` are SVG coordinates in a 100 by 100 box that spans 0 to `x_max` and `y_min` to `y_max`."""

    points: str
    x_max: float
    y_min: float
    y_max: float
    marker_x: str
    marker_y: str


def build_line_chart(
    points: Sequence[Sequence[float]], x_max: float, marker_index: int = -1, y_min: float | None = None
) -> LineChart:
    y_values = [y for _, y in points]
    y_min, y_max = min(y_values) if y_min is None else min(y_min, *y_values), max(y_values)

    def scale_point(x: float, y: float) -> tuple[str, str]:
        return f"{100 * x / x_max:.2f}", f"{100 * (y_max - y) / (y_max - y_min) if y_max > y_min else 50:.2f}"

    sampled_points = [*points[:: math.ceil(len(points) / MAX_POINT_COUNT)], points[-1]]
    svg_points = " ".join(",".join(scale_point(*point)) for point in sampled_points)
    return LineChart(svg_points, x_max, y_min, y_max, *scale_point(*points[marker_index]))


def build_step_chart(steps: Sequence[Sequence[float]] | None, x_max: float) -> LineChart | None:
    """Chart a value that is constant from each (x, y) in `steps` until the next."""
    if not steps:
        return None
    step_ends = [x for x, _ in steps[1:]] + [x_max]
    points = [(x, y) for (start, y), end in zip(steps, step_ends, strict=True) for x in (start, end)]
    return build_line_chart(points, x_max)


def build_quality_chart(history: Sequence[dict[str, float]], budget_seconds: float = 0) -> LineChart | None:
    """Chart a training run's kernel distance by minute, and mark the best checkpoint, which is the one kept."""
    if not history:
        return None
    points = [(metrics["seconds"] / 60, metrics["distance"]) for metrics in history]
    best_index = min(range(len(points)), key=lambda index: points[index][1])
    return build_line_chart(points, max(budget_seconds / 60, points[-1][0]) or 1, best_index, y_min=0)
