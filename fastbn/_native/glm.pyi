from collections.abc import Sequence

from fastbn.arrays import Array, Floats

class Regression:
    def __init__(
        self,
        family: str,
        output_count: int,
        row_count: int,
        values: Sequence[Array],
        codes: Sequence[Array],
        sizes: Sequence[int],
        one_hot_count: int,
        response: Array | None,
        trials: Array | float,
        weights: Floats | None,
        centre: Floats,
        whitening: Floats | None,
    ) -> None: ...
    def count_responses(self) -> Floats: ...
    def compute_log_likelihoods(self, coefficient_sets: Floats) -> Floats: ...
    def compute_derivatives(self, coefficients: Floats) -> Floats: ...
    def score_rows(self, coefficients: Floats) -> Floats: ...
    def compute_means(self, coefficients: Floats) -> Floats: ...
    def sample_responses(self, coefficients: Floats, stream: int, first_row: int) -> Floats: ...
