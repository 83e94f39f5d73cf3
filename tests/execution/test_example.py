"""The one Python example in the manual that needs both engines."""

import re
from pathlib import Path

import pandas as pd
import pytest

import fastbn as fb

PAGE = Path(__file__).parents[2] / "docs/large-data.md"


@pytest.mark.usefixtures("client")
def test_a_fit_on_dask_is_updated_on_spark(spark, tmp_path):
    import dask.dataframe

    [code] = re.findall(r"^```py\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S)
    rows = pd.DataFrame({"late": ["no", "yes", "yes"], "valid": [True, True, False], "count": 10})
    for name in ("events", "tonight"):
        (tmp_path / name).mkdir()
        rows.to_parquet(tmp_path / name / "rows.parquet")
        # The workers do not share this process's directory.
        code = code.replace(f'"{name}/"', repr(str(tmp_path / name)))
    names = {"fb": fb, "dask": dask, "spark": spark, "structure": "[late]"}
    exec(code, names)
    assert names["network"]["late"].counts.tolist() == [11, 12]
