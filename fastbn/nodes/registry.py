"""The node types and priors that a .fbn file can name, by tag. Tags are saved, so never change."""

from dataclasses import is_dataclass

from fastbn.nodes.defaults import AnyNodeType
from fastbn.nodes.fixed.node_type import Fixed
from fastbn.nodes.gaussian.node_type import Gaussian
from fastbn.nodes.gaussian.priors import BGe, Normal, NormalInverseGamma
from fastbn.nodes.glm.node_type import Binomial, Logistic, Poisson
from fastbn.nodes.noisy_max.node_type import NoisyMax, NoisyOr
from fastbn.nodes.prior import Prior
from fastbn.nodes.protocol import NodeType
from fastbn.nodes.table.node_type import Table
from fastbn.nodes.table.priors import BDeu, Dirichlet

NODE_TYPES: dict[str, type[AnyNodeType]] = {
    "table": Table,
    "gaussian": Gaussian,
    "logistic": Logistic,
    "binomial": Binomial,
    "poisson": Poisson,
    "noisy_max": NoisyMax,
    "noisy_or": NoisyOr,
}
INTERNAL_NODE_TYPES: dict[str, type[AnyNodeType]] = {Fixed.tag: Fixed}
"""A fit assigns these, and users do not declare them."""
PRIOR_TYPES: dict[str, type[Prior]] = {
    prior_type.tag: prior_type for prior_type in (Dirichlet, BDeu, Normal, NormalInverseGamma, BGe)
}


def register_node_type[T: type[AnyNodeType]](node_type: T) -> T:
    """Register a node type and the priors that it accepts, so that .fbn files can contain them.

    Parameters
    ----------
    node_type : type
        A frozen dataclass that derives from `NodeType`, with a `tag` that no other type has.

    Returns
    -------
    type
        `node_type`, so that this function can be a decorator.
    """
    _validate_class(node_type, NodeType)
    prior_types = [x for x in node_type.prior_types if hasattr(x, "tag")]
    for prior_type in prior_types:
        register_prior(prior_type)
    NODE_TYPES[node_type.tag] = node_type
    return node_type


def register_prior[T: type[Prior]](prior_type: T) -> T:
    """Register a prior under its `tag`, and return it."""
    _validate_class(prior_type, Prior)
    PRIOR_TYPES[prior_type.tag] = prior_type
    return prior_type


def _validate_class(cls: type, base: type) -> None:
    """A class may replace one of its own name, as when a notebook cell runs again."""
    is_subclass = isinstance(cls, type) and issubclass(cls, base) and is_dataclass(cls)
    tag = getattr(cls, "tag", None)
    if not is_subclass or not isinstance(tag, str):
        raise TypeError(
            f"Expected a dataclass that derives from {base.__name__} and has a tag, not {cls!r}."
        )
    registered = {**NODE_TYPES, **INTERNAL_NODE_TYPES, **PRIOR_TYPES}.get(tag, cls)
    if (registered.__module__, registered.__qualname__) != (cls.__module__, cls.__qualname__):
        raise ValueError(f"The tag {tag!r} of {cls.__name__} belongs to {registered.__name__}.")
