import json
import os
import subprocess
import sys
from pathlib import Path

from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from tests.api.nightly import month

ROOT = Path(__file__).parents[3]


def test_month_of_kills_retries_concurrent_runs_and_schema_changes_equals_a_refit():
    search_path = os.pathsep.join([str(Path(fb.__file__).parents[1]), str(ROOT)])
    result = subprocess.run(
        [sys.executable, "-m", month.__name__, "0"],
        env={**os.environ, "PYTHONPATH": search_path},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    events = json.loads(result.stdout)
    assert min(events["killed"], events["concurrent"]) >= 10
    assert "The model is unchanged" in result.stderr

    declared = month.describe_structure(month.DAY_COUNT)
    structure = fb.Structure(declared.pop("parents"), **declared)
    refit = fb.fit(structure, "events", weights="count", prior=fb.BDeu(4), absent_columns="missing")
    model = fb.load("model.fbn")
    assert (model.structure, model.report.rows) == (structure, refit.report.rows)
    assert model.statistics.rows == refit.statistics.rows
    for node in ("channel", "late", "refund"):
        assert_array_equal(model[node].table, refit[node].table)
    assert_allclose(model["minutes"].intercept, refit["minutes"].intercept, rtol=1e-10)
    assert_allclose(model["minutes"].variance, refit["minutes"].variance, rtol=1e-10)
