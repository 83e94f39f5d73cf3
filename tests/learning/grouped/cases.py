"""Structures with options and rows, for comparisons with separate fits."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import pandas as pd

import fastbn as fb

STATES = {"a": [0, 1, 2], "b": ["no", "yes"], "c": [0, 1, 2], "d": ["no", "yes"]}
DISCRETE = {"a": [], "b": ["a"], "c": ["a", "b"]}
GAUSSIAN = {"x": [], "y": ["x"], "z": ["x", "y"]}
MIXED = {"a": [], "b": ["a"], "x": ["a"], "y": ["x", "b"]}
LAGGED = {"a": [fb.Lag("a")], "b": ["a", fb.Lag("b", 2)], "x": ["b", fb.Lag("x")]}
SPARSE_PARENTS = [f"k{index}" for index in range(22)]
PRIORS = [fb.BDeu(3), fb.BGe()]
SEQUENCES = {"sequence": "unit", "time": "time"}


class Case(NamedTuple):
    graph: dict
    options: Mapping = MappingProxyType({})
    declarations: Mapping = MappingProxyType({})
    missing: str = ""

    def build_structure(self, declare_states=False):
        nodes = self.graph.keys()
        states = {**STATES, **{name: [0, 1] for name in SPARSE_PARENTS}} if declare_states else {}
        return fb.Structure(
            self.graph,
            continuous=[node for node in "xyz" if node in nodes],
            states={node: x for node, x in states.items() if node in nodes},
            **self.declarations,
        )

    def generate_rows(self):
        rows = generate_rows()
        generator = np.random.default_rng(1)
        for name in self.missing:
            rows[name] = rows[name].mask(generator.random(len(rows)) < 0.15)
        return rows

    @property
    def query_options(self):
        return {name: x for name, x in self.options.items() if name in SEQUENCES}


CASES = {
    "discrete": Case(DISCRETE),
    "gaussian": Case(GAUSSIAN, {"unbiased": True}),
    "mixed": Case(MIXED),
    "priors": Case(MIXED, {"prior": PRIORS}),
    "mode": Case(
        DISCRETE, {"prior": {"b": fb.Dirichlet(np.arange(1, 7).reshape(3, 2))}, "point": "mode"}
    ),
    "weights": Case(MIXED, {"weights": "weight", "prior": PRIORS}),
    "missing": Case(MIXED, {"prior": PRIORS}, missing="abxy"),
    "interventions": Case(MIXED, {"interventions": "intervened"}),
    "tied": Case(
        {"a": [], "c": [], "b": ["a"], "d": ["c"], "x": ["a"], "y": ["c"]},
        {"prior": fb.BDeu(2)},
        {"tied": [["b", "d"], ["x", "y"]]},
    ),
    "sparse": Case(
        {**{name: [] for name in SPARSE_PARENTS}, "b": SPARSE_PARENTS}, {"prior": fb.Dirichlet(1)}
    ),
    "fixed": Case(DISCRETE, {"fixed": {"a": [0.5, 0.25, 0.25]}}),
    "missing lags": Case(
        {"a": [fb.Lag("a")], "b": ["a"]}, {**SEQUENCES, "prior": fb.BDeu(1)}, missing="a"
    ),
    "noisy": Case({"b": [], "k0": [], "d": ["b", "k0"]}, {}, {"nodes": {"d": fb.NoisyOr()}}),
    "lags": Case(LAGGED, {**SEQUENCES, "prior": PRIORS}),
    "weighted lags": Case(LAGGED, {**SEQUENCES, "weights": "weight", "prior": PRIORS}),
}
ITERATIVE_CASES = {
    "glm": Case(
        {"a": [], "d": [], "x": [], "b": ["x", "a"]},
        {"weights": "weight"},
        {"nodes": {"b": fb.Logistic()}},
    ),
    "hmm": Case(
        {"b": ["h"], "x": ["h"], "h": [fb.Lag("h")]},
        {**SEQUENCES, "method": fb.EM(seed=0, restarts=1, tolerance=0.1), "prior": PRIORS},
        {"hidden": {"h": 2}},
    ),
    "em": Case(DISCRETE, {"method": fb.EM(seed=0), "prior": fb.BDeu(1)}, missing="ab"),
}


def generate_rows(row_count=600, seed=0):
    """Each unit has 10 rows and one segment. Only the segment "west" has the state 2 of "c"."""
    generator = np.random.default_rng(seed)
    unit = np.arange(row_count) // 10
    segment = generator.integers(3, size=unit[-1] + 1)[unit]
    a = generator.integers(3, size=row_count)
    b = generator.random(row_count) < 0.2 + 0.15 * a + 0.1 * segment
    x = generator.normal(a + segment)
    y = generator.normal(x * segment + b)
    return pd.DataFrame(
        {
            "segment": np.array(["east", "north", "west"])[segment],
            "unit": unit,
            "time": np.arange(row_count) % 10,
            "a": a,
            "b": np.where(b, "yes", "no"),
            "c": generator.integers(2 + (segment == 2)),
            "d": generator.choice(["no", "yes"], row_count),
            "x": x,
            "y": y,
            "z": generator.normal(x - y),
            "weight": generator.choice([0, 0.5, 1, 3], row_count),
            "intervened": generator.choice(np.array(["a", "x", None, None]), row_count),
            **{name: generator.integers(2, size=row_count) for name in SPARSE_PARENTS},
        }
    )


def assert_networks_equal(actual, expected):
    assert list(actual) == list(expected)
    for node in expected:
        for left, right in (
            (actual[node], expected[node]),
            (actual.initial[node], expected.initial[node]),
        ):
            left_record, right_record = left.to_record().fields, right.to_record().fields
            assert left_record.keys() == right_record.keys()
            for name in right_record.keys() - {"floors"}:
                np.testing.assert_allclose(left_record[name], right_record[name], 1e-7, 1e-10)
            np.testing.assert_allclose(left.totals, right.totals)
