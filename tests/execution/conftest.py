"""A real Dask cluster and a real Spark session, which listen on loopback alone."""

import importlib.util
import logging
import os
import shutil
import sys
import warnings
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    import dask

    timeouts = {f"distributed.comm.timeouts.{x}": "600s" for x in ("connect", "tcp")}
    with (
        dask.config.set(timeouts),
        distributed.LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            processes=True,
            memory_limit=0,  # On a machine that is short of memory, workers would pause.
            host=LOOPBACK,
            # Each process serves HTTP even without a dashboard.
            dashboard_address=f"{LOOPBACK}:0",
            worker_dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=tmp_path_factory.mktemp("dask"),
            silence_logs=logging.CRITICAL,
        ) as local,
    ):
        local.new_spec["options"]["dashboard"] = False
        local.scale(2)
        with distributed.Client(local, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=600)
            yield client


@pytest.fixture
def client(cluster):
    import dask

    # By name, because the configuration is pickled for each worker that is restarted.
    with cluster.as_current(), dask.config.set(scheduler="distributed"):
        yield cluster


@pytest.fixture(scope="package")
def spark(tmp_path_factory):
    has_java = shutil.which("java") or os.environ.get("JAVA_HOME")
    if not (has_java and importlib.util.find_spec("pyspark")):
        abort_test = pytest.fail if os.environ.get("FASTBN_REQUIRE_SPARK") == "1" else pytest.skip
        abort_test(f"Spark needs {'pyspark' if has_java else 'Java'}, which is not installed")
    from pyspark.sql import SparkSession

    directory = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.driver.host": LOOPBACK,
        "spark.driver.bindAddress": LOOPBACK,
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",  # starts sooner
        "spark.python.authenticate.socketTimeout": "600s",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": str(directory),
        "spark.sql.warehouse.dir": str(directory / "warehouse"),
        "spark.sql.shuffle.partitions": "2",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", LOOPBACK)
        patch.setenv("SPARK_LOCAL_HOSTNAME", LOOPBACK)
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
            yield session


@pytest.fixture
def to_dask(client):
    import dask.dataframe as dd

    return lambda frame, partitions=3: dd.from_pandas(frame, npartitions=partitions, sort=False)


@pytest.fixture
def to_spark(spark, tmp_path_factory):
    def read_frame(frame, partitions=3):
        """Write a file for each partition, so that no shuffle runs and the row order is kept."""
        path = tmp_path_factory.mktemp("rows")
        table = pa.Table.from_pandas(frame, preserve_index=False)
        frames = []
        for index, rows in enumerate(np.array_split(np.arange(len(table)), partitions)):
            pq.write_table(table.take(rows), path / f"{index}.parquet")
            reader = spark.read.schema(frames[0].schema) if frames else spark.read
            frames.append(reader.parquet(str(path / f"{index}.parquet")))
        return reduce(type(frames[0]).union, frames)

    return read_frame


@pytest.fixture(params=["dask", "spark"])
def distribute(request):
    """Return a function that converts a pandas frame to a Dask or Spark one."""
    return request.getfixturevalue(f"to_{request.param}")


@pytest.fixture(autouse=True)
def _ignore_spark_pandas_warning():
    """Spark emits it on each Arrow call, which uses no pandas. pytest restores the filters."""
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
