"""The results of queries as labelled pandas frames."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastbn.arrays import Floats
from fastbn.data.labels import Label, Name
from fastbn.display.frames import import_pandas
from fastbn.inference.posteriors import JointMoments
from fastbn.inference.queries import Prediction
from fastbn.model.structure import States

if TYPE_CHECKING:
    import pandas as pd


def build_query_frame(
    states: States, nodes: Sequence[Name], result: Floats | Prediction[float] | JointMoments
) -> pd.DataFrame:
    """The index has the states of discrete nodes, or the names of continuous ones."""
    pandas = import_pandas()
    node_index = pandas.Index(nodes, name="node")
    if isinstance(result, Prediction):
        return pandas.DataFrame([result], node_index, ["mean", "variance"])
    if isinstance(result, JointMoments):
        return pandas.DataFrame(np.column_stack(result), node_index, ["mean", *nodes])
    levels = [pandas.Index([*states[node]], name=node) for node in nodes]
    index = pandas.MultiIndex.from_product(levels) if len(levels) > 1 else levels[0]
    return pandas.DataFrame({"probability": result.ravel()}, index)


def build_marginal_frame(
    states: States, marginals: Mapping[Name, Floats | Prediction[float]]
) -> pd.DataFrame:
    """It has a row for each state of a discrete node, and one for each continuous node."""
    records: list[dict[str, object]] = []
    for node, marginal in marginals.items():
        if isinstance(marginal, Prediction):
            records.append({"node": node, **marginal._asdict()})
        else:
            by_state = zip(states[node], marginal.tolist(), strict=True)
            records += [{"node": node, "state": x, "probability": p} for x, p in by_state]
    types = {
        "node": object,
        "state": object,
        "probability": float,
        "mean": float,
        "variance": float,
    }
    types = {name: x for name, x in types.items() if any(name in record for record in records)}
    return import_pandas().DataFrame(records, columns=[*types], dtype=object).astype(types)


def build_mode_frame(states: Mapping[Name, Label]) -> pd.DataFrame:
    """It is one row of data, with a column for each node."""
    return import_pandas().DataFrame([states])
