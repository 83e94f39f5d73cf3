"""Each peer's fit as a call without arguments, on its fastest input, made ready beforehand."""

import numpy as np


def list_edges(structure):
    return [(parent, node) for node in structure.nodes for parent in structure.parents[node]]


def prepare_bincount(structure, matrix):
    columns = dict(zip(structure.nodes, matrix.T, strict=True))

    def count_family(node):
        names = (*structure.parents[node], node)
        shape = [len(structure.states[name]) for name in names]
        cells = columns[names[0]].astype(np.min_scalar_type(np.prod(shape)))
        for name, size in zip(names[1:], shape[1:], strict=True):
            cells = cells * size + columns[name]
        return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)

    return lambda: {node: count_family(node) for node in structure.nodes}


def to_single_batch(rows):
    return rows.combine_chunks().to_batches()[0] if hasattr(rows, "to_batches") else rows


def prepare_pgmpy(structure, frame):
    from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork

    def fit():
        model = (
            LinearGaussianBayesianNetwork if structure.continuous else DiscreteBayesianNetwork
        )()
        model.add_nodes_from(structure.nodes)
        model.add_edges_from(list_edges(structure))
        return model.fit(frame)

    return fit


def prepare_pyagrum(structure, csv_path):
    """The learner loads the file once, outside the timing."""
    import pyagrum as gum

    template = gum.BayesNet()
    for node, states in structure.states.items():
        template.add(gum.LabelizedVariable(node, node, list(states)))
    for edge in list_edges(structure):
        template.addArc(*edge)
    learner = gum.BNLearner(str(csv_path), template)
    learner.useSmoothingPrior(1e-9)
    return lambda: learner.learnParameters(template.dag())
