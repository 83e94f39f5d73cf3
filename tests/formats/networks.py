"""Small networks on which a wrong order of axes, rows or states is detected."""

from itertools import product

import numpy as np

import fastbn as fb

FORMATS = ["bif", "xml", "net", "xdsl"]
PARENTS = {"d": ["c", "a", "b"], "a": [], "b": ["a"], "c": [], "e": ["d", "b"], "alone": []}
STATES = {
    "a": ["yes", "no"],
    "b": ["low", "mid", "high"],
    "c": ["w", "z", "x", "y"],
    "d": ["d4", "d3", "d2", "d1", "d0"],
    "e": ["1", "0"],
    "alone": ["on", "off"],
}


def build_random_network(parents=PARENTS, states=STATES):
    generator = np.random.default_rng(0)
    tables = {
        node: generator.dirichlet([0.5] * len(states[node]), [len(states[x]) for x in family])
        for node, family in parents.items()
    }
    return fb.Network.from_tables(fb.Structure(parents, states=states), tables)


def build_unequal_network():
    """Parents of unequal size, out of alphabetical order, and one tiny probability."""
    network = build_random_network()
    tables = {node: network[node].table for node in network} | {"alone": [3e-10, 1 - 3e-10]}
    return fb.Network.from_tables(network.structure, tables)


def build_labelled_network(label, name="x"):
    """`label` is a state of a parent, and `name` is that parent."""
    states = {name: [label, "other"], "z": ["u", "v", "w"], "child": ["p", "q"]}
    return build_random_network({name: [], "z": [], "child": ["z", name]}, states)


def build_gaussian_network():
    structure = fb.Structure({"y": ["z", "x"], "x": [], "z": ["x"]}, continuous=True)
    tables = {"x": (1.5, [], 4), "z": (-2, [0.25], 0.09), "y": (1e9, [-3e-10, 7], 2.25)}
    return fb.Network.from_tables(structure, tables)


def build_mixed_network():
    generator = np.random.default_rng(0)
    structure = fb.Structure(
        {"a": [], "b": [], "x": [], "z": ["a"], "y": ["z", "b", "x", "a"]},
        states={name: STATES[name] for name in "ab"},
        continuous=["x", "y", "z"],
    )
    y = generator.normal(size=(3, 2)), generator.normal(size=(3, 2, 2)), generator.random((3, 2))
    tables = {"a": [0.25, 0.75], "b": [0.5, 0.125, 0.375], "x": (-1e-20, [], 1e30), "y": y}
    return fb.Network.from_tables(structure, tables | {"z": ([1, 2], [], [0, 4])})


def assert_same(actual, expected, tolerance=0):
    assert actual.structure == expected.structure
    for node in expected:
        continuous = expected.structure.is_continuous(node)
        for field in ["intercept", "coefficients", "variance"] if continuous else ["table"]:
            values = (getattr(network[node], field) for network in (actual, expected))
            np.testing.assert_allclose(*values, rtol=tolerance, strict=True)


def load_text(directory, extension, text):
    path = directory / f"network.{extension}"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return fb.load(path)


def save_network(directory, extension, network):
    path = directory / f"network.{extension}"
    fb.save(network, path)
    return path


def list_cells(distribution):
    """Return the labels of each cell of the table, by node, in row-major order."""
    names = [*distribution.parents, distribution.node]
    axes = [*distribution.parent_states.values(), distribution.states]
    return [dict(zip(names, labels, strict=True)) for labels in product(*axes)]
