"""GLM nodes and `--method` on the command line."""

import json
from pathlib import Path

import pytest

import fastbn as fb
from tests.nodes.glm.cases import NODE_TYPES, PARENTS, STRUCTURE, assert_same_terms, sample_frame

JSON_TYPES = {"y": "logistic", "s": "Logistic", "k": "poisson", "b": {"binomial": "n"}}


@pytest.fixture(autouse=True)
def files(working_directory):
    sample_frame(300).to_csv("glm.csv", index=False)
    document = {
        "parents": dict.fromkeys(NODE_TYPES, PARENTS),
        "continuous": ["x", "z"],
        "nodes": JSON_TYPES,
    }
    Path("glm.json").write_text(json.dumps(document))


def test_fit_by_mcmc_then_show_and_predict(run_successfully):
    printed = run_successfully(
        "fit glm.json glm.csv --prior normal:0,9 --method mcmc:300,seed=1 -o glm.fbn"
    )
    assert "R-hat is at most" in printed
    expected = fb.fit(STRUCTURE, "glm.csv", prior=fb.Normal(0, 9), method=fb.MCMC(300, 1))
    assert_same_terms(fb.load("glm.fbn"), expected, rtol=0)
    assert "Poisson(k | a, x, many, z)" in run_successfully("show glm.fbn k")
    assert len(run_successfully("score glm.fbn glm.csv").splitlines()) > 1


def test_unsupported_operations_are_rejected(run_successfully, run_failing):
    run_successfully("summarize glm.json glm.csv -o day.fbn")
    run_successfully("fit glm.json day.fbn -o glm.fbn")
    assert "GLM nodes" in run_failing("update glm.fbn glm.csv")
    assert "GLM nodes" in run_failing("merge day.fbn day.fbn -o both.fbn")
    Path("bad.json").write_text('{"parents": {"y": []}, "nodes": {"y": "probit"}}')
    assert "not 'probit'" in run_failing("fit bad.json glm.csv")
    Path("bad.json").write_text('{"parents": {"y": []}, "nodes": {"y": "binomial"}}')
    assert '{"TYPE": ARGUMENT}' in run_failing("fit bad.json glm.csv")


@pytest.mark.parametrize(
    ("method", "message"),
    [("newton", "not a method"), ("mcmc:draws=0", "draws must be"), ("mcmc:a+b", "Cannot read")],
)
def test_a_bad_method_is_a_usage_error(run_command, method, message):
    result = run_command(f"fit glm.json glm.csv --method {method}")
    assert result.status != 0
    assert message in result.err
