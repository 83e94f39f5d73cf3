import json
from datetime import date
from textwrap import dedent

import numpy as np
import pytest

import fastbn as fb
from fastbn.display.parameter_text import tabulate_parameters

STRUCTURE = fb.Structure(
    "[rain][wet|rain][delay|rain]", states={"rain": ["no", "yes", "hail"]}, continuous=["delay"]
)
DATA = {"rain": ["no"] * 3 + ["yes"], "wet": [False, False, True, True], "delay": [1, 2, 3, 10]}


def test_a_network_prints_as_labelled_tables():
    assert repr(fb.fit(STRUCTURE, DATA)) == dedent("""\
        P(rain)
              no     yes    hail  (rows)
          0.7500  0.2500  0.0000       4

        P(wet | rain)
          rain |  False    True  (rows)
          no   | 0.6667  0.3333       3
          yes  | 0.0000  1.0000       1
          hail | 0.5000  0.5000       0

        N(delay | rain)
          rain | intercept  (variance)  (rows)
          no   |         2    0.666667       3
          yes  |         4        12.5      *1
          hail |         4        12.5      *0
          (* too few rows: pooled over all configurations)""")


def test_the_report_prints_rows_and_unseen_configurations():
    assert repr(fb.fit(STRUCTURE, DATA).report) == dedent("""\
        Read 4 rows
          node  | rows used  unseen configurations  pooled configurations
          rain  |         4                      0                      0
          wet   |         4                      1                      0
          delay |         4                      1                      1
        Unseen for wet: rain=hail
        Unseen for delay: rain=hail
        Pooled for delay: rain=yes""")


def test_the_report_is_json():
    network = fb.fit("[day][a|day]", {"day": [date(2020, 1, 1), date(2020, 1, 2)], "a": [1, None]})
    report = json.loads(json.dumps(network.report.to_dict()))
    assert (report["rows"], report["unseen"]) == ({"day": 2, "a": 1}, {"a": [["2020-01-02"]]})


@pytest.mark.filterwarnings("ignore:.* is a discrete node with:fastbn.FitWarning")
def test_large_tables_are_truncated_and_control_characters_are_escaped():
    labels = [f"\x1b[2J\n{n}" for n in range(100)]
    text = repr(fb.fit("[a][b|a]", {"a": labels, "b": range(100)})["b"])
    assert "(32 of 100 configurations; 12 of 100 states)" in text
    assert all(line.isprintable() for line in text.split("\n"))


def test_a_frame_keeps_a_node_named_like_its_columns():
    frame = fb.fit("[count]", {"count": [5, 5]})["count"].to_frame(counts=True)
    assert frame.to_dict("list") == {"count": [5], "probability": [1], "count_": [2]}


def test_results_cannot_be_changed():
    network = fb.fit(STRUCTURE, DATA, weights=np.ones(4))
    for array in network["wet"].table, network["wet"].counts, network["delay"].intercept:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def test_lookups_name_what_is_wrong():
    network = fb.fit(STRUCTURE, DATA)
    with pytest.raises(KeyError, match="nearest names are 'rain'"):
        network["Rain"]
    with pytest.raises(fb.DataError, match="each discrete parent of 'wet'"):
        network["wet"].probability(True)
    with pytest.raises(fb.DataError, match="'snow' is not a state of 'rain'"):
        network["wet"].probability(True, given={"rain": "snow"})


@pytest.mark.filterwarnings("ignore:.* is a discrete node with:fastbn.FitWarning")
def test_a_text_table_can_show_every_state():
    table = fb.fit("[a]", {"a": [*range(20), *[19] * 5]})["a"].to_parameter_table()
    text_table = tabulate_parameters(table, max_states=100)
    assert text_table.header == [*map(str, range(20)), "(rows)"]
    assert (text_table.rows, text_table.note) == ([[*["0.0400"] * 19, "0.2400", "25"]], "")
    assert tabulate_parameters(table, max_states=3).note == "3 of 20 states"


def test_the_report_shows_in_a_notebook_with_labels_as_text():
    html = fb.fit("[a][b|a]", {"a": ["<i>", "x"], "b": [None, 1]}).report._repr_html_()
    assert "<b>Read 2 rows</b>" in html
    assert "<li>Unseen for b: a=&lt;i&gt;</li>" in html
