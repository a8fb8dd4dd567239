"""Statistics that take arrays and return frozen results. docs/statistics.md has the formulas and their validation.

The per-vote arrays have the same names in every module:

- `y`: the outcome, which is 1 for a win, 0.5 for a tie and 0 for a loss
- `rater`, `scene`, `scene_group`: zero-based indices
- `cell`: the zero-based index of the subset of votes, usually a comparison, that gets its own estimate

`z` is a quantile of the standard normal distribution, and `df` is a number of degrees of freedom.
"""
