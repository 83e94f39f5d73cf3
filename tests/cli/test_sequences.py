from pathlib import Path

import numpy as np
import pandas as pd

import fastbn as fb

SEQUENCE_OPTIONS = "--sequence sequence --time time"


def test_sample_fit_score_and_predict(run_successfully):
    Path("chain.json").write_text('{"parents": {"rain": [{"lag": "rain"}]}}')
    run_successfully("fit chain.json rows.csv --prior k2 -o chain.fbn")
    run_successfully("sample chain.fbn 60 --length 6 --seed 1 -o sample.csv")
    pd.read_csv("sample.csv").sample(frac=1, random_state=0).to_csv("shuffled.csv")
    run_successfully(f"fit chain.json shuffled.csv {SEQUENCE_OPTIONS} -o again.fbn")
    network = fb.load("again.fbn")
    assert (network["rain"].counts.sum(), network.initial["rain"].counts.sum()) == (50, 10)
    run_successfully(
        f"score again.fbn shuffled.csv {SEQUENCE_OPTIONS} --no-initial --keep time -o scores.csv"
    )
    scores = pd.read_csv("scores.csv")
    assert not scores.log_likelihood[scores.time == 0].any()
    expected = fb.score(network.statistics, "loglik", initial=False)
    np.testing.assert_allclose(scores.log_likelihood.sum(), expected)
    assert (
        len(
            run_successfully(f"predict again.fbn rain shuffled.csv {SEQUENCE_OPTIONS}").splitlines()
        )
        == 61
    )
