"""Dask DataFrames, on whichever scheduler is current."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import batched
from uuid import uuid4

import dask
import numpy as np
import pandas as pd
from dask.dataframe import DataFrame
from dask.dataframe.utils import UNKNOWN_CATEGORIES
from dask.delayed import Delayed

from fastbn.data.labels import Name
from fastbn.data.sequences.times import compute_sort_keys
from fastbn.data.sources.memory import to_sliceable_column
from fastbn.execution.distributed import FAN_IN, DistributedExecutor, SortColumns, map_partition
from fastbn.execution.executor import Job

SORT_KEYS = ["<time>", "<exact time>"]


class DaskExecutor(DistributedExecutor[DataFrame]):
    def _expose_index(self, names: set[Name]) -> DataFrame:
        return self._frame.reset_index() if self._frame.index.name in names else self._frame

    def _run_on_columns[Result](
        self,
        job: Job[Result],
        frame: DataFrame,
        indices: Sequence[int],
        sort_columns: SortColumns | None,
        progress: bool,
    ) -> Result:
        # Dask pushes the column selection down into the read, and fuses the read with the map.
        frame = frame[[frame.columns[index] for index in indices]]
        if sort_columns is not None:
            frame = _sort_sequences(frame, sort_columns)
        mapped = frame.map_partitions(_MapTask(job), meta=(None, object), enforce_metadata=False)
        tasks = mapped.to_delayed()
        merge = dask.delayed(partial(_merge_boxes, job), name=f"merge-{uuid4()}")
        while len(tasks) > 1:
            tasks = [merge(*group) for group in batched(tasks, FAN_IN, strict=False)]
        result: Result = _compute_task(tasks[0], progress).iloc[0]
        return result


def _sort_sequences(frame: DataFrame, columns: SortColumns) -> DataFrame:
    if columns.sequence is not None:
        # A partition is in memory, so it is sorted when it is read, if it needs to be.
        return frame.shuffle([frame.columns[columns.sequence]])
    time = frame.columns[columns.time]
    if frame.dtypes.iloc[columns.time].kind in "iufmM":
        return frame.sort_values(time)
    meta = _add_sort_keys(frame._meta, time)
    return frame.map_partitions(_add_sort_keys, time, meta=meta).sort_values(SORT_KEYS)


def _add_sort_keys(rows: pd.DataFrame, time: Name) -> pd.DataFrame:
    keys = compute_sort_keys(to_sliceable_column(time, rows[time]), len(rows), time)
    return rows.assign(**dict(zip(SORT_KEYS, keys, strict=True)))


class _MapTask[Result]:
    def __init__(self, job: Job[Result]) -> None:
        self._job = job
        self._token = uuid4().hex

    def __call__(self, rows: pd.DataFrame, partition_info: Mapping[str, int]) -> pd.Series:
        rows = _remove_unknown_categories(rows)
        return _box_result(map_partition(self._job, rows, partition_info["number"]))

    def __dask_tokenize__(self) -> str:
        """Spare Dask from hashing the job, which it would pickle several times."""
        return self._token


def _remove_unknown_categories(rows: pd.DataFrame) -> pd.DataFrame:
    """Remove the placeholder category that Dask adds to empty and shuffled partitions."""
    rows = rows.copy(deep=False)
    for index, dtype in enumerate(rows.dtypes):
        if isinstance(dtype, pd.CategoricalDtype) and UNKNOWN_CATEGORIES in dtype.categories:
            column = rows.iloc[:, index]
            rows.isetitem(index, column.cat.remove_categories(UNKNOWN_CATEGORIES))
    return rows


def _merge_boxes[Result](job: Job[Result], *boxes: pd.Series) -> pd.Series:
    return _box_result(job.merge_results(box.iloc[0] for box in boxes))


def _box_result(result: object) -> pd.Series:
    """Return `result` as a partition of one row."""
    box = np.empty(1, object)
    box[0] = result
    return pd.Series(box, dtype=object)


def _compute_task(task: Delayed, progress: bool) -> pd.Series:
    if not progress:
        return task.compute()
    if hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "scheduler_info"):
        import distributed

        distributed.progress(task := task.persist())
        return task.compute()
    from tqdm.dask import TqdmCallback

    with TqdmCallback(unit=" tasks"):
        return task.compute()
