import json
from pathlib import Path

import numpy as np
import pytest

import fastbn as fb

MODEL = "[rain][wet|rain] rows.csv"


@pytest.mark.parametrize(
    ("text", "method"),
    [("em", fb.EM()), ("meanfield", fb.MeanField()), ("gibbs:draws=60,seed=3", fb.Gibbs(60, 3))],
)
def test_each_method_gives_the_librarys_fit(run_successfully, text, method):
    report = json.loads(
        run_successfully(f"fit {MODEL} --prior dirichlet:1 --method {text} -o a.fbn --report -")
    )
    expected = fb.fit(*MODEL.split(), prior=fb.Dirichlet(1), method=method)
    assert np.array_equal(fb.load("a.fbn")["wet"].table, expected["wet"].table)
    assert report["trace"] == [*expected.report.trace]
    assert "Converged" in run_successfully("show a.fbn")


def test_a_hidden_node_is_fitted_and_the_fit_resumes_from_a_file(run_successfully, run_failing):
    line = "fit [segment][wet|segment][load|segment] rows.csv --continuous load --hidden segment=2"
    assert "--method em, --method meanfield or --method gibbs" in run_failing(line)
    message, priors = run_failing(f"{line} --method meanfield"), "--prior bdeu:10 --prior bge"
    assert f"--prior dirichlet:1, or for a mixed network {priors}" in message
    run_successfully(f"{line} --method meanfield:max_iterations=2,tolerance=0 {priors} -o a.fbn")
    run_successfully(f"{line} --method em:max_iterations=2,tolerance=0 -o a.fbn")
    run_successfully(
        "fit a.fbn rows.csv --method em:start='a.fbn',max_iterations=1,tolerance=0 -o b.fbn"
    )
    run_successfully(f"{line} --method em:max_iterations=3,tolerance=0 -o c.fbn")
    assert np.allclose(fb.load("b.fbn")["load"].intercept, fb.load("c.fbn")["load"].intercept)
    assert "probability_1" in run_successfully("predict a.fbn segment rows.csv --probabilities")
    assert "counts depend on its parameters" in run_failing("update a.fbn rows.csv -o a.fbn")
    assert "NODE=N" in run_failing(f"fit {MODEL} --hidden rain=some", 2)


def test_remedies_for_missing_values_are_command_line_options(
    run_successfully, run_command, run_failing
):
    Path("biased.csv").write_text("a,b\n" + "x,u\ny,v\n,v\n" * 200)
    assert "pass --method em," in run_command("fit [a][b|a] biased.csv").err
    Path("disjoint.csv").write_text("a,b\nx,\n,u\n")
    assert "--prior bdeu:1" in run_failing("fit [a][b|a] disjoint.csv")
    run_successfully("fit [a][b|a] disjoint.csv --prior bdeu:1")
