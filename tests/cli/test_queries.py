"""score, predict, sample and compare."""

import io
import json
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastbn as fb
from fastbn.cli import parquet_writer

READERS = {".parquet": pd.read_parquet, ".csv": lambda x: pd.read_csv(x, dtype={"id": str})}
READERS[".csv.gz"] = READERS[".csv"]


@pytest.fixture
def network(working_directory):
    structure = fb.Structure("[rain][wet|rain][load][delay|load]", continuous=["load", "delay"])
    fb.save(fb.fit(structure, "rows.csv", prior=fb.BDeu(1)), "model.fbn")
    return fb.load("model.fbn")


@pytest.mark.parametrize("suffix", READERS)
def test_scores_keep_an_id(run_successfully, network, suffix):
    assert run_successfully(f"score model.fbn rows.csv --keep id --by-node -o scores{suffix}") == ""
    scores = READERS[suffix](f"scores{suffix}")
    assert scores["id"].tolist() == ["007", "008", "009", "010", "011"]
    np.testing.assert_allclose(scores["log_likelihood"], network.log_likelihood("rows.csv"), 1e-14)
    np.testing.assert_allclose(scores.iloc[:, 2:].sum(axis=1), scores["log_likelihood"])


def test_predictions_are_printed_by_default(run_successfully, network):
    actual = pd.read_csv(
        io.StringIO(run_successfully("predict model.fbn rain rows.csv --probabilities --id n"))
    )
    assert actual.columns.tolist() == ["n", "prediction", "probability_no", "probability_yes"]
    assert actual["prediction"].tolist() == network.predict("rows.csv", "rain").tolist()
    np.testing.assert_allclose(actual.iloc[:, 2:], network.predict_proba("rows.csv", "rain"))
    Path("load.csv").write_text("load\n2\n")
    actual = pd.read_csv(
        io.StringIO(run_successfully("predict model.fbn delay load.csv --unobserved rain,wet"))
    )
    assert actual.iloc[0].tolist() == pytest.approx([*network.query("delay", {"load": 2})])


@pytest.mark.parametrize("count", [0, 100_000])
def test_a_sample_is_that_of_its_seed(run_successfully, network, count, monkeypatch):
    monkeypatch.setattr(parquet_writer, "ROW_GROUP_BYTES", 1000)
    run_successfully(f"sample model.fbn {count} --seed 3 -o sample.parquet")
    assert (
        pd.read_parquet("sample.parquet").to_dict("list")
        == network.sample(count, seed=3).to_pydict()
    )


@pytest.mark.parametrize("suffix", READERS)
def test_a_late_error_leaves_the_old_output(run_failing, network, suffix):
    Path("late.csv").write_text("rain,wet,load,delay\nhail,no,1,1\n")
    Path(f"scores{suffix}").write_text("old")
    message = run_failing(f"score model.fbn rows.csv late.csv --threads 1 -o scores{suffix}")
    assert all(fragment in message for fragment in ("'hail'", "late.csv", "--unknown missing"))


@pytest.mark.parametrize("group_bytes", [1, 2**25])
def test_an_id_whose_type_differs_between_files(
    run_successfully, run_failing, group_bytes, monkeypatch
):
    monkeypatch.setattr(parquet_writer, "ROW_GROUP_BYTES", group_bytes)
    run_successfully("fit [rain] rows.csv -o model.fbn")
    for name, ids in {"narrow": pa.array([1], pa.int8()), "wide": [2**40], "text": ["x"]}.items():
        pq.write_table(pa.table({"id": ids, "rain": ["no"]}), f"{name}.parquet")
    run_successfully("score model.fbn wide.parquet narrow.parquet --id id -o out.parquet")
    assert pd.read_parquet("out.parquet")["id"].tolist() == [2**40, 1]
    mixed = "score model.fbn wide.parquet text.parquet --id id"
    assert "changes its type" in run_failing(f"{mixed} -o out.parquet")
    assert pd.read_csv(io.StringIO(run_successfully(mixed)))["id"].tolist() == [str(2**40), "x"]


def test_ids_of_other_types_are_written_as_text_or_rejected(run_successfully, run_failing):
    run_successfully("fit [rain] rows.csv -o model.fbn")
    ids = [uuid.UUID(int=2**127 + 0xABC), None, uuid.UUID(int=0)]
    table = pa.table(
        {
            "id": pa.array([x and x.bytes for x in ids], pa.binary(16)).cast(pa.uuid()),
            "tags": [[1]] * 3,
            "rain": ["no"] * 3,
        }
    )
    pq.write_table(table, "ids.parquet")
    actual = pd.read_csv(
        io.StringIO(run_successfully("score model.fbn ids.parquet --id id")), na_filter=False
    )
    assert actual["id"].tolist() == [str(x or "") for x in ids]
    assert "Write Parquet" in run_failing("score model.fbn ids.parquet --keep tags")


def test_bad_arguments(run_failing, network):
    assert "would replace an input" in run_failing("score model.fbn rows.csv -o ./rows.csv", 2)
    assert ".csv.gz" in run_failing("sample model.fbn 5 -o rows.xlsx", 2)
    assert "'rain'" in run_failing("predict model.fbn rian rows.csv")
    assert "no column 'key'" in run_failing("score model.fbn rows.csv --keep key")
    Path("rain.csv").write_text("rain,wet\nno,\n")
    assert "'load' as unobserved, pass --unobserved" in run_failing(
        "predict model.fbn delay rain.csv"
    )
    assert "must be rows" in run_failing("score model.fbn model.fbn", 2)


def test_compare_fails_a_job_only_on_a_large_and_significant_change(
    run_successfully, run_command, run_failing
):
    for name, (no, yes) in {"old": (800, 200), "new": (700, 300), "few": (3, 4)}.items():
        fb.save(fb.summarize("[a]", {"a": ["no"] * no + ["yes"] * yes}), f"{name}.fbn")
    assert (
        run_successfully("compare old.fbn new.fbn")
        == f"{fb.compare(fb.load('old.fbn'), fb.load('new.fbn'))}\n"
    )
    run_successfully("compare old.fbn new.fbn --fail-above 0.2")
    run_successfully("compare old.fbn few.fbn --fail-above 0")
    run_successfully("compare old.fbn new.fbn --fail-above 0 --alpha 1e-9")
    run_successfully("compare old.fbn new.fbn --fail-above 0 --design-effect 10")
    result = run_command("compare old.fbn new.fbn --fail-above 0.05 -q --report drift.json")
    assert result == (3, "", "Error: 'a' has drifted by 0.1, more than 0.05.\n")
    assert json.loads(Path("drift.json").read_text())["largest"] == pytest.approx(0.1)
    run_successfully("fit old.fbn old.fbn -o old.bif")
    assert "always pass" in run_failing("compare old.bif old.bif --fail-above 0.05")


def test_empty_partition_fails_a_strict_summary(run_failing):
    Path("empty.csv").write_text("rain,wet\n")
    assert "statistics are empty" in run_failing("summarize [rain] empty.csv --strict -o day.fbn")
