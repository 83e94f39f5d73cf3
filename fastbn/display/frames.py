"""pandas frames. pandas is optional, and is imported on first use."""

from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from fastbn.arrays import Array
from fastbn.data.labels import Label, Name
from fastbn.display.plot_style import import_optional_module
from fastbn.errors import PriorError
from fastbn.nodes.parameter_table import ParameterTable

if TYPE_CHECKING:
    import pandas as pd

type FrameColumn = tuple[Name, object]


def import_pandas() -> ModuleType:
    return import_optional_module("pandas", extra="pandas")


def build_parameter_frame(
    table: ParameterTable, counts: bool, interval: float | None
) -> pd.DataFrame:
    """Return a frame with a row for each listed cell of `table`."""
    configurations = table.configurations
    if table.list_cells:
        rows, columns = table.list_cells()
    else:
        cell_count = configurations.stored_count * len(table.columns)
        rows, columns = np.divmod(np.arange(cell_count), len(table.columns))
    cells = (rows, columns)

    parent_states = dict(zip(configurations.parents, configurations.states, strict=True))
    frame = _build_label_columns(parent_states, configurations.get_codes(rows))
    if table.layout == "probabilities":
        frame += _build_label_columns({table.node: table.columns}, [columns])
        frame.append(("probability", table.estimates[cells]))
    else:
        frame.append(("term", [table.columns[column] for column in columns]))
        frame.append(("estimate", table.estimates[cells]))
    frame += [(name, matrix[cells]) for name, matrix in table.cell_statistics.items()]
    frame += [(name, values[rows]) for name, values in table.row_parameters.items()]
    if counts:
        weights = np.zeros(len(rows)) if table.counts is None else table.counts[cells]
        frame.append(("count", weights if table.weighted else weights.astype(np.int64)))
    if interval is not None:
        if table.compute_interval is None:
            raise PriorError(f"{table.node!r} has no posterior, so it has no intervals.")
        frame += zip(("low", "high"), table.compute_interval(interval, cells), strict=True)
    return build_data_frame(frame)


def build_count_frame(
    states: Mapping[Name, Sequence[Label]], codes: Sequence[Array], counts: Array
) -> pd.DataFrame:
    """Return a frame with a row for each cell. `codes` has an array for each key of `states`."""
    return build_data_frame([*_build_label_columns(states, codes), ("count", counts.ravel())])


def build_data_frame(columns: Iterable[FrameColumn]) -> pd.DataFrame:
    """Return a frame of `columns`. A name that is already in use gets a trailing underscore."""
    columns_by_name: dict[Name, object] = {}
    for name, values in columns:
        while name in columns_by_name:
            name = f"{name}_"
        columns_by_name[name] = values
    frame: pd.DataFrame = import_pandas().DataFrame(columns_by_name)
    return frame


def _build_label_columns(
    states: Mapping[Name, Sequence[Label]], codes: Sequence[Array]
) -> list[FrameColumn]:
    pandas = import_pandas()
    return [
        (name, pandas.Categorical.from_codes(column_codes, list(labels)))
        for (name, labels), column_codes in zip(states.items(), codes, strict=True)
    ]
