"""The results that docs/benchmarks.md shows, by table: a label, the benchmark and its baseline."""

TABLES = {
    "Fitting from memory": [
        ("ALARM, 37 discrete nodes", "counting.alarm_from_pandas", "PyBNesian"),
        ("ALARM, 37 discrete nodes", "counting.alarm_from_pandas", "pyAgrum"),
        ("ALARM, 37 discrete nodes", "counting.alarm_from_pandas", "pgmpy"),
        ("ECOLI70, 46 Gaussian nodes", "gaussian.gaussian_from_pandas[ecoli70]", "PyBNesian"),
        ("A mixed network", "gaussian.mixed_configurations[few]", "PyBNesian"),
        ("20 discrete nodes, 100,000 rows", "grid.fit[20 nodes, 100k, Arrow]", "PyBNesian"),
        ("20 discrete nodes, 1,000 rows", "small_fits.fit[discrete-20]", "PyBNesian"),
        ("ALARM, 300 MB, one thread", "counting.uint8_columns[alarm]", "one read"),
        ("ECOLI70, 300 MB, one thread", "gaussian.against_one_read[ecoli70-float64-F]", "one read"),
        ("20 binned columns, 300 MB, one thread", "bins.bin_and_fit[float64-5]", "one read"),
        ("ALARM in 1,000 groups", "groups.fit_1000_groups", "one fit"),
    ],
    "Fitting from text and files": [
        ("ALARM from strings", "sources.strings[string]", "polars"),
        (
            "100,000 undeclared labels, 10 million rows",
            "sources.100_000_undeclared_states[strings-10M]",
            "polars",
        ),
        ("ALARM from one Parquet file", "sources.parquet[one file]", "DuckDB"),
        ("ALARM from 1,000 Parquet files", "sources.parquet[a thousand files]", "DuckDB"),
        ("ALARM from one Parquet file", "sources.parquet[one file]", "pyarrow"),
        ("ALARM from one CSV file", "sources.csv[one file]", "pyarrow"),
    ],
    "Structure learning": [
        ("Default search, ALARM, 20,000 rows", "search.default_search[alarm]", "PyBNesian"),
        (
            "Default search, ALARM, 500,000 rows",
            "search.default_search_of_500_000_rows",
            "PyBNesian",
        ),
        ("Hill climbing, ALARM, 20,000 rows", "search.hill_climbing[alarm]", "PyBNesian"),
        ("Gaussian search, ARTH150, 10,000 rows", "search.gaussian_search[arth150]", "FLOP"),
        ("PC, ALARM, 10,000 rows", "constraint_based.pc[alarm]", "PyBNesian"),
        ("Chow-Liu tree, ALARM, 50,000 rows", "constraint_based.tree[alarm-None]", "bnlearn"),
    ],
    "Iterative fits": [
        (
            "Baum-Welch, 500 sequences of 1,000",
            "hidden_markov.baum_welch[sequences of 1,000-gaussian-4]",
            "hmmlearn",
        ),
        (
            "Baum-Welch, one sequence of 500,000",
            "hidden_markov.baum_welch[one sequence-gaussian-4]",
            "hmmlearn",
        ),
        (
            "EM, ALARM, 10% missing, per million rows",
            "incomplete.em_against_pyagrum[20000-0.1]",
            "pyAgrum",
        ),
        (
            "Gaussian mixture, 200,000 rows",
            "incomplete.a_mixture_against_scikit_learn[4]",
            "scikit-learn",
        ),
    ],
    "Using a network": [
        ("Scoring ALARM", "inference.scoring[alarm-2000000]", "PyBNesian"),
        ("Sampling ALARM", "inference.sampling[alarm-2000000]", "PyBNesian"),
        ("All marginals of ALARM, 50 queries", "queries.all_marginals[alarm-5-50]", "pyAgrum"),
        ("All marginals of MUNIN, 2 queries", "queries.all_marginals[munin-100-2]", "pyAgrum"),
        ("Marginal MAP of ALARM, 5 queries", "queries.marginal_map[alarm]", "pyAgrum"),
        ("5,000 draws of ALARM given evidence", "queries.conditional_sampling[alarm]", "pyAgrum"),
        ("Logistic prediction", "glm.query[predict_proba]", "scikit-learn"),
    ],
}
