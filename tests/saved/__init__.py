"""Values of every type that a .fbn file stores, and the files that releases wrote.

The files are never written again: they prove that old files still open. For a new kind of value,
add an example and save it once, as NAME.fbn.
"""

import warnings
from datetime import date
from functools import cache

import numpy as np
import pandas as pd

import fastbn as fb

STEPS = np.arange(60)
WIDE = [f"p{number}" for number in range(21)]
"""With a binary node, exactly the least table that may be stored by its cells."""
WEATHER = fb.Structure(
    {"wet": ["rain", "day"], "rain": [], "day": [], "delay": ["wet", "load"], "load": []},
    states={"rain": ["yes", "no", "hail"]},
    continuous=["delay", "load"],
)


def weather():
    return {
        "rain": [("yes", "no", "no", "fog", None, "no", "yes")[step % 7] for step in STEPS],
        "day": [date(2024, 2, 28 + step % 2) for step in STEPS],
        "wet": STEPS % 3 == 0,
        "load": (STEPS * 37 % 11 / 4).astype(np.float32),
        "delay": 1e9 + STEPS * 13 % 17 / 8,
    }


def wide_rows():
    columns = {name: (STEPS // 2 * 2654435761 >> at) & 1 for at, name in enumerate(WIDE)}
    return columns | {"x": STEPS % 3 // 2, "y": STEPS * 7 % 13 / 2}


def expert():
    tables = {"a": [0.25, 0.75], 7: [[0.5, 0.5], [3e-10, 1 - 3e-10]], "z": ([1, 2], [], [3, 4])}
    states = {"a": ["01", "Zürich\n東京"], 7: [0.5, 2**70]}
    structure = fb.Structure({"a": [], 7: ["a"], "z": [7]}, states=states, continuous="z")
    return fb.Network.from_tables(structure, tables)


def every_prior():
    levels = ["Zürich\n東京", "01"]
    rows = {"a": pd.Categorical.from_codes(STEPS % 2, levels), "b": STEPS % 3, "c": STEPS % 5 // 4}
    rows |= {"d": STEPS % 4 - 1, "u": STEPS % 7 / 2, "v": STEPS % 9 / 4, "w": STEPS % 11 / 8}
    structure = fb.Structure("[a][b|a][c|a][d][u][v|u:c][w|u:v]", continuous=["u", "v", "w"])
    prior = {
        "a": fb.BDe(expert(), 8),
        "b": fb.Dirichlet(np.arange(1, 7).reshape(2, 3)),
        "c": fb.Dirichlet({("01", 0): 1, ("01", 1): 2.5, "Zürich\n東京": [3, 4]}),
        "d": fb.BDeu(10),
        "u": fb.Normal(1, 100, 0.5),
        "v": fb.NormalInverseGamma([0, 1], [[2, 0.5], [0.5, 1]], 3, 2),
        "w": fb.BGe({"u": 0, "v": 1, "w": 2}, 2, 9),
    }
    return fb.fit(structure, rows, prior=prior, point="mode", weights=1 + STEPS % 4 / 4)


@cache
def examples():
    wide = fb.Structure({"x": WIDE, "y": WIDE}, continuous=["y"])
    tied = fb.Structure("[p0][p1|p0][x|p1]", tied=[["p1", "x"]])
    hidden = fb.Structure("[h][a|h]", hidden={"h": 2})
    lagged = fb.Structure({"x": [fb.Lag("x")], "y": [fb.Lag("y", 2)]}, continuous="y")
    twins = fb.Structure("[x][y|x]", continuous=True)
    with warnings.catch_warnings(action="ignore", category=fb.FitWarning):
        return {
            "statistics": fb.summarize(WEATHER, weather(), unknown="missing"),
            "network": fb.fit(WEATHER, weather(), unknown="missing", unbiased=True),
            "given": expert(),
            "priors": every_prior(),
            "wide": fb.fit(wide, wide_rows(), prior=[fb.BDeu(4)]),
            "tied": fb.fit(tied, wide_rows(), prior=fb.BDeu(2)),
            "hidden": fb.Network.from_tables(hidden, {"h": [0.5, 0.5], "a": [[1, 0], [0.2, 0.8]]}),
            "lagged": fb.fit(lagged, wide_rows(), prior=fb.Dirichlet(1), sequence=STEPS // 6),
            "warned": fb.fit(twins, {"x": STEPS / 2, "y": STEPS + 1.0}),
        }
