"""The errors for unsupported combinations, and the manual's table of them."""

import pickle
from pathlib import Path

import pytest

import fastbn as fb
from fastbn.capabilities import RESTRICTIONS, require_supported
from fastbn.errors import Hint, Message

PAGE = Path(__file__).parents[1] / "docs" / "restrictions.md"


def format_table():
    lines = ["| Feature | Cannot be combined with | Because | Instead |", "|---|---|---|---|"]
    for feature, context, _, reason, remedy in sorted(RESTRICTIONS, key=lambda x: x[0].lower()):
        cells = [feature, context, reason, Message(remedy)]
        lines.append(f"| {' | '.join(cells)} |".replace("2**22", "2<sup>22</sup>"))
    return "\n".join(lines) + "\n"


def test_the_manual_shows_the_table_of_restrictions():
    """`python -m tests.test_capabilities` prints the table."""
    assert PAGE.read_text("utf-8").endswith(format_table())


@pytest.mark.parametrize("restriction", RESTRICTIONS, ids=lambda x: f"{x[0].name}-{x[1].name}")
def test_a_restriction_rejects_only_the_combination(restriction):
    require_supported({restriction.feature: ["a"]})
    require_supported({}, restriction.context)
    with pytest.raises(restriction.error_type, match=r"\('a'\)") as raised:
        require_supported({restriction.feature: ["a"]}, restriction.context)
    assert restriction.reason in str(raised.value)


@pytest.mark.parametrize(
    ("method", "parent", "reason"),
    [
        (fb.MeanField(), [0, 1, 0, 1], "marginal likelihood"),
        (fb.MeanField(), [0, 1, 0, None], "no posterior"),
        (fb.Gibbs(10), [0, 1, 0, None], "no posterior"),
    ],
)
def test_bayesian_methods_reject_a_noisy_max_node_and_recommend_em(method, parent, reason):
    structure = fb.Structure("[a][b|a]", nodes={"b": fb.NoisyOr()})
    rows = {"a": parent, "b": [0, 1, 1, 0]}
    with pytest.raises(ValueError, match=rf"noisy-MAX.*\('b'\).*{reason}.*method=EM"):
        fb.fit(structure, rows, prior=fb.BDeu(1), method=method)


def test_joint_imputation_rejects_a_missing_lag():
    network = fb.fit({"a": [fb.Lag("a")]}, {"a": [0, 1, 1, 0, 0]})
    with pytest.raises(fb.StructureError, match=r"joint imputation.*decode_sequences"):
        network.impute({"a": [0, None, None, 1]}, joint=True)


def test_hints_survive_wrapping_and_pickling():
    hint = Hint("unknown", "missing")
    inner = fb.DataError(t"Pass {hint}.")
    outer = pickle.loads(pickle.dumps(fb.DataError(t"In batch {1000:,}: {inner}")))
    assert str(outer) == "In batch 1,000: Pass unknown='missing'."
    assert outer.hints == [hint]


if __name__ == "__main__":
    print(format_table(), end="")
