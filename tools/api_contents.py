"""The names that docs/api.md has, in its order."""

from typing import NamedTuple

INTRODUCTION = """\
# API reference

<!-- Generated from the docstrings by `python -m tools.api_reference`. -->

The names are under `import fastbn as fb`, except `fastbn.sklearn.BayesianNetworkClassifier` and
the classes of some results, which need no import. `help()` on a name also shows its examples.
`INSTRUCTION_SET` names [the kernels](architecture.md#kernels) in use."""


class Entry(NamedTuple):
    path: str
    """Relative to the package."""
    is_called: bool = True
    has_members: bool = False


def list_callables(*paths):
    return [Entry(path) for path in paths]


def list_results(*paths):
    return [Entry(path, is_called=False, has_members=True) for path in paths]


SECTIONS = {
    "Structures": [
        Entry("Structure", has_members=True),
        *list_callables("Lag", "Logistic", "Binomial", "Poisson", "NoisyMax", "NoisyOr"),
        Entry("Bins", has_members=True),
        Entry("compute_bins"),
    ],
    "Parameter learning": [
        *list_callables("fit", "summarize", "estimate", "Csv", "Coded"),
        *list_results("Statistics", "model.report.Report"),
    ],
    "Priors": list_callables("Dirichlet", "BDeu", "BDe", "Normal", "NormalInverseGamma", "BGe"),
    "Iterative methods": list_callables("EM", "MeanField", "Gibbs", "MCMC"),
    "Structure learning": [
        *list_callables("learn_structure", "OrderSearch", "HillClimbing", "ChowLiu"),
        *list_callables("TreeAugmented", "PC", "bootstrap_edges"),
        *list_results("learning.search.bootstrap.EdgeStrengths"),
        Entry("check_independence"),
        *list_results("api.structure_checks.IndependenceResult"),
        Entry("compute_shd"),
        *list_results("model.cpdag.Cpdag"),
    ],
    "Networks and inference": [
        *list_results("Network"),
        *list_callables("Likelihood", "LikelihoodWeighting"),
    ],
    "Node distributions": list_results(
        "nodes.table.distribution.DenseTableDistribution",
        "nodes.gaussian.distribution.GaussianDistribution",
        "nodes.glm.distribution.GlmDistribution",
        "nodes.noisy_max.distribution.NoisyMaxDistribution",
        "api.node_view.PosteriorView",
    ),
    "Groups": list_results("GroupedNetwork", "GroupedStatistics"),
    "Model evaluation": [
        *list_callables("score", "cross_validate", "cross_validate_learning"),
        *list_results("CrossValidation"),
        Entry("compare"),
        *list_results("Drift", "drift.result.Change", "GroupedDrift"),
    ],
    "Statistics without a graph": [
        Entry("contingency_tables"),
        *list_results("learning.contingency.ContingencyTable"),
        Entry("moments"),
        *list_results("learning.moments.Moments"),
        Entry("fit_undirected"),
        *list_results("api.undirected.UndirectedNetwork"),
    ],
    "Files and other libraries": list_callables(
        "save", "load", "sklearn.BayesianNetworkClassifier", "api.pgmpy.PgmpyEstimator"
    ),
    "Extending": [
        *list_callables("register_node_type", "register_source"),
        *list_results("Source", "Partition", "Block", "NodeType"),
    ],
}
ERRORS_INTRODUCTION = """\
The errors are all `ValueError`s. A call that fails changes no model, input or file. An error's
`.hints` lists the arguments that its message recommends."""
ERRORS = ("StructureError", "DataError", "PriorError", "FormatError", "FitWarning")
