"""CSV that Spark writes, compared with Spark's own read."""

import pytest

import fastbn as fb
from tests.data.sources.files.csv_helpers import LABELS, NUMBERS, read_columns

SCHEMA = "a string, x double"


@pytest.mark.parametrize(
    ("spark_options", "options"),
    [
        ({"header": True}, {"escape": "\\"}),
        ({"header": True, "escape": '"', "compression": "gzip"}, {}),
        ({"quoteAll": True, "sep": "\t"}, {"escape": "\\", "names": ["a", "x"]}),
    ],
)
def test_spark_csv(spark_options, options, spark, tmp_path):
    directory = str(tmp_path / "rows")
    frame = spark.createDataFrame([*zip(LABELS, NUMBERS, strict=True)], SCHEMA)
    frame.coalesce(1).write.options(**spark_options).csv(directory)
    rows = spark.read.options(multiLine=True, **spark_options).csv(directory, SCHEMA).collect()
    expected = {"a": [row.a for row in rows], "x": [row.x for row in rows]}
    assert expected == {"a": LABELS, "x": NUMBERS}
    assert read_columns(fb.Csv(directory, **options), ["a"], ["x"]) == expected
    if options.get("escape"):
        with pytest.raises(fb.DataError, match="escape="):
            read_columns(fb.Csv(directory, names=options.get("names")), ["a"], ["x"])
