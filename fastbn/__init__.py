"""Learn Bayesian networks from large data, at the speed of memory.

Structure --summarize(data)--> Statistics --estimate(prior)--> Network
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fastbn._native.cpu import ACTIVE as INSTRUCTION_SET
from fastbn.api.fitting import fit
from fastbn.api.network import Network
from fastbn.data.batch import Block, Partition
from fastbn.data.bins import Bins
from fastbn.data.options import Csv
from fastbn.data.schema import Coded
from fastbn.data.sources.protocol import Source
from fastbn.data.sources.registry import register_source
from fastbn.errors import DataError, FitWarning, FormatError, PriorError, StructureError
from fastbn.model.lags import Lag
from fastbn.model.statistics import Statistics
from fastbn.model.structure import Structure
from fastbn.nodes.gaussian.priors import BGe, Normal, NormalInverseGamma
from fastbn.nodes.protocol import NodeType
from fastbn.nodes.table.priors import BDeu, Dirichlet

__version__ = "0.2.0"

__all__ = [
    "EM",
    "INSTRUCTION_SET",
    "MCMC",
    "PC",
    "BDe",
    "BDeu",
    "BGe",
    "Binomial",
    "Bins",
    "Block",
    "ChowLiu",
    "Coded",
    "CrossValidation",
    "Csv",
    "DataError",
    "Dirichlet",
    "Drift",
    "FitWarning",
    "FormatError",
    "Gibbs",
    "GroupedDrift",
    "GroupedNetwork",
    "GroupedStatistics",
    "HillClimbing",
    "Lag",
    "Likelihood",
    "LikelihoodWeighting",
    "Logistic",
    "MeanField",
    "Network",
    "NodeType",
    "NoisyMax",
    "NoisyOr",
    "Normal",
    "NormalInverseGamma",
    "OrderSearch",
    "Partition",
    "Poisson",
    "PriorError",
    "Source",
    "Statistics",
    "Structure",
    "StructureError",
    "TreeAugmented",
    "bootstrap_edges",
    "check_independence",
    "compare",
    "compute_bins",
    "compute_shd",
    "contingency_tables",
    "cross_validate",
    "cross_validate_learning",
    "estimate",
    "fit",
    "fit_undirected",
    "learn_structure",
    "load",
    "moments",
    "register_node_type",
    "register_source",
    "save",
    "score",
    "summarize",
]

# What a plain fit does not need is imported on first use. PgmpyEstimator derives from pgmpy's
# classes, so it is not in __all__.
_LAZY_MODULES = {
    "compare": "api.comparing",
    "learn_structure": "api.learning",
    "cross_validate": "api.validation",
    "cross_validate_learning": "api.search_validation",
    "CrossValidation": "learning.grouped.validation",
    "GroupedNetwork": "api.grouped",
    "GroupedDrift": "drift.grouped",
    "load": "api.files",
    "save": "api.files",
    "fit_undirected": "api.undirected",
    "contingency_tables": "api.tables",
    "Drift": "drift.result",
    "BDe": "learning.bde",
    "MCMC": "learning.mcmc",
    "EM": "learning.incomplete.em",
    "Gibbs": "learning.incomplete.gibbs",
    "HillClimbing": "learning.search.score_search",
    "OrderSearch": "learning.search.score_search",
    "MeanField": "learning.incomplete.mean_field",
    "compute_bins": "api.binning",
    "moments": "api.tables",
    "PC": "learning.search.pc",
    "ChowLiu": "learning.search.trees",
    "TreeAugmented": "learning.search.trees",
    "bootstrap_edges": "api.bootstrap",
    "check_independence": "api.structure_checks",
    "compute_shd": "api.structure_checks",
    "estimate": "api.estimating",
    "score": "api.estimating",
    "summarize": "api.summarizing",
    "Likelihood": "inference.given",
    "LikelihoodWeighting": "inference.likelihood_weighting",
    "GroupedStatistics": "model.grouped",
    "Binomial": "nodes.glm.node_type",
    "Logistic": "nodes.glm.node_type",
    "Poisson": "nodes.glm.node_type",
    "NoisyMax": "nodes.noisy_max.node_type",
    "NoisyOr": "nodes.noisy_max.node_type",
    "register_node_type": "nodes.registry",
    "PgmpyEstimator": "api.pgmpy",
}

if TYPE_CHECKING:
    from fastbn.api.binning import compute_bins
    from fastbn.api.bootstrap import bootstrap_edges
    from fastbn.api.comparing import compare
    from fastbn.api.estimating import estimate, score
    from fastbn.api.files import load, save
    from fastbn.api.grouped import GroupedNetwork
    from fastbn.api.learning import learn_structure
    from fastbn.api.pgmpy import PgmpyEstimator as PgmpyEstimator
    from fastbn.api.search_validation import cross_validate_learning
    from fastbn.api.structure_checks import check_independence, compute_shd
    from fastbn.api.summarizing import summarize
    from fastbn.api.tables import contingency_tables, moments
    from fastbn.api.undirected import fit_undirected
    from fastbn.api.validation import cross_validate
    from fastbn.drift.grouped import GroupedDrift
    from fastbn.drift.result import Drift
    from fastbn.inference.given import Likelihood
    from fastbn.inference.likelihood_weighting import LikelihoodWeighting
    from fastbn.learning.bde import BDe
    from fastbn.learning.grouped.validation import CrossValidation
    from fastbn.learning.incomplete.em import EM
    from fastbn.learning.incomplete.gibbs import Gibbs
    from fastbn.learning.incomplete.mean_field import MeanField
    from fastbn.learning.mcmc import MCMC
    from fastbn.learning.search.pc import PC
    from fastbn.learning.search.score_search import HillClimbing, OrderSearch
    from fastbn.learning.search.trees import ChowLiu, TreeAugmented
    from fastbn.model.grouped import GroupedStatistics
    from fastbn.nodes.glm.node_type import Binomial, Logistic, Poisson
    from fastbn.nodes.noisy_max.node_type import NoisyMax, NoisyOr
    from fastbn.nodes.registry import register_node_type
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module 'fastbn' has no attribute {name!r}")
        if name == "PgmpyEstimator":  # If pgmpy is absent, this says which extra to install.
            import_module("fastbn.interop.optional_imports").import_optional_library("pgmpy")
        globals()[name] = getattr(import_module(f"fastbn.{_LAZY_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
