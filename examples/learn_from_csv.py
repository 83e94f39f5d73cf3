"""From a raw CSV file to a validated model: python examples/learn_from_csv.py [DIRECTORY]

It learns a graph of a subscription business, cross-validates it, asks what a discount does to
churn, and writes a report. Pass a directory to keep the files.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fastbn as fb

ROW_COUNT = 20_000


def write_customers(path: Path) -> None:
    """Generate an export with an id, a date, free text, skewed amounts and missing values.

    A discount lowers the probability of churn by 0.1. But support grants it to customers who
    complain, and those churn most, so in the raw rows it appears to do harm.
    """
    generator = np.random.default_rng(0)
    is_premium = generator.random(ROW_COUNT) < 0.4
    tickets = generator.poisson(np.where(is_premium, 0.7, 1.8))
    has_discount = generator.random(ROW_COUNT) < np.where(tickets > 1, 0.7, 0.1)
    has_churned = generator.random(ROW_COUNT) < np.where(tickets > 1, 0.7, 0.2) - 0.1 * has_discount
    customers = pd.DataFrame(
        {
            "customer_id": [f"C{index:05}" for index in range(ROW_COUNT)],
            "signup": generator.choice(pd.date_range("2025-01-01", periods=365), ROW_COUNT),
            "note": [f"Called, reference {x}" for x in generator.integers(10**6, size=ROW_COUNT)],
            "region": generator.choice([10, 20, 30], ROW_COUNT),
            "plan": np.where(is_premium, "premium", "basic"),
            "age": generator.normal(38 + 8 * is_premium, 7).round(1),
            "spend": generator.lognormal(3 + is_premium, 0.6).round(2),
            "tickets": tickets,
            "discount": np.where(has_discount, "yes", "no"),
            "churn": np.where(has_churned, "yes", "no"),
        }
    )
    for column in ("plan", "age", "spend"):
        customers[column] = customers[column].mask(generator.random(ROW_COUNT) < 0.03)
    customers.to_csv(path, index=False, na_rep="?")


def main(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    data = directory / "customers.csv"
    write_customers(data)

    # A column is discrete unless it is continuous (Gaussian). Skewed numbers and counts get bins.
    # The tiers are the order of events, which gives the edges their causal direction.
    options = {
        "exclude": ["customer_id", "signup", "note"],
        "continuous": ["age"],
        "states": {"tickets": fb.Bins([0, 1, 3]), **fb.compute_bins(data, ["spend"], 4)},
        "tiers": [["region", "plan"], ["age", "spend", "tickets"], ["discount"], ["churn"]],
    }
    structure = fb.learn_structure(data, **options)
    network = fb.fit(structure, data, prior=fb.BDeu(1))
    print(network.to_model_string(), end="\n\n")

    # Each fold learns its own graph, so no scored row has influenced the model that scores it.
    scores = fb.cross_validate_learning(data, target="churn", prior=fb.BDeu(1), **options)
    print(scores, end="\n\n")

    for discount in ("no", "yes"):
        _, observed = network.query("churn", given={"discount": discount})
        _, forced = network.apply_intervention({"discount": discount}).query("churn")
        print(f"P(churn | discount={discount}) = {observed:.3f}")
        print(f"P(churn | do(discount={discount})) = {forced:.3f}")

    fb.save(network, directory / "churn.fbn")
    (directory / "churn.html").write_text(network.to_html("Churn"), encoding="utf-8")
    network.plot(given={"churn": "yes"}).figure.savefig(directory / "churn.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary_directory))
