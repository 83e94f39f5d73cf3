"""Files that release 0.1.0 saved, one for each method, prior and node type. Never rewrite them.

`rows.csv` has the rows that were fitted. `expected.json` has, for each file, the result of
`describe_network` under 0.1.0: for the fitted network, and for its update with `load_new_rows()`
if it could be updated. The estimator's options are in each file.
"""

from pathlib import Path

import numpy as np
import pandas as pd

DIRECTORY = Path(__file__).parent


def load_rows():
    return pd.read_csv(DIRECTORY / "rows.csv")


def load_new_rows():
    rows = load_rows().tail(24).reset_index(drop=True)
    return rows.assign(left=rows["left"] + 1, size=rows["size"] * 2)


def describe_network(network):
    """Return the states, estimates, counts, intervals and row scores of `network`, by name."""
    distributions = {str(node): network[node] for node in network}
    distributions |= {
        f"initial {node}": network.initial[node] for node in network.structure.max_lags
    }
    description = {"log_likelihood": network.log_likelihood(load_rows().head(8)).tolist()}
    for name, distribution in distributions.items():
        has_posterior = network.prior is not None or hasattr(distribution, "standard_errors")
        frame = distribution.to_frame(counts=True, interval=0.9 if has_posterior else None)
        for column in frame:
            values = np.asarray(frame[column]).tolist()
            is_float = frame[column].dtype.kind == "f"
            description[f"{name}: {column}"] = values if is_float else [*map(str, values)]
    return description
