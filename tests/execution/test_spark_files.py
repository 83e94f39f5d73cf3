"""Files that Spark writes give the rows that Spark reads back."""

import pytest

from tests.data.sources.files.writer_rows import TABLE, assert_same_rows

VERSION_2 = {"parquet.writer.version": "v2", "parquet.enable.dictionary": "false"}


@pytest.mark.filterwarnings("ignore::fastbn.FitWarning")
@pytest.mark.parametrize(
    ("file_format", "options"),
    [
        ("parquet", {"partitionBy": ["label"]}),
        ("parquet", {"compression": "zstd", **VERSION_2}),
        ("json", {"compression": "gzip", "partitionBy": ["group"]}),
    ],
)
def test_spark_files(spark, tmp_path, file_format, options):
    path = str(tmp_path / "rows")
    spark.createDataFrame(TABLE).coalesce(2).write.save(path, file_format, **options)
    assert_same_rows(path, spark.read.load(path, file_format).toArrow())
