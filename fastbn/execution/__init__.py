"""The one map-reduce pass over a data set, on threads, Dask or Spark."""
