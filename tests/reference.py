"""Public data and results, outside the project in the directory FASTBN_REFERENCE."""

import gzip
import json
import os
from pathlib import Path

import pandas as pd
import pytest

import fastbn as fb


def get_path(*parts):
    directory = os.environ.get("FASTBN_REFERENCE")
    if not directory:
        pytest.skip("FASTBN_REFERENCE does not name the directory of reference data")
    return Path(directory, *parts)


def read_json(*parts):
    file = get_path(*parts)
    return json.loads(
        gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    )


def build_structure(expected):
    return fb.Structure(
        expected["parents"], states=expected["states"], continuous=expected["continuous"]
    )


def find_case_file(name):
    return next(get_path("cases", name).glob("data.csv*"))


def read_case(name):
    """A case's expected values, and its rows with discrete columns as text."""
    expected = read_json("cases", name, "expected.json")
    frame = pd.read_csv(
        find_case_file(name),
        dtype=dict.fromkeys(expected["states"], str),
        keep_default_na=False,
        na_values=[""],
    )
    return expected, frame


def read_network(name):
    """A published network, such as alarm or ecoli70."""
    expected = read_json("networks", f"{name}.json.gz")
    tables = {
        node: (fit["intercept"], fit["coefficients"], fit["sd"] ** 2)
        if isinstance(fit, dict)
        else fit
        for node, fit in expected["fits"]["true"].items()
    }
    return fb.Network.from_tables(build_structure(expected), tables)
