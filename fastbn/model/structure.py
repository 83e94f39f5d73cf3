"""A graph, and what is declared about its nodes."""

from __future__ import annotations  # for `inspect.signature`, with TYPE_CHECKING imports

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, TypedDict, cast

from fastbn.capabilities import Feature, require_supported
from fastbn.data.binning import describe_different_edges
from fastbn.data.bins import abbreviate_states
from fastbn.data.labels import Label, Name
from fastbn.data.types import ByName
from fastbn.errors import Hint, StructureError, format_values
from fastbn.model.cpdag import Edge
from fastbn.model.declarations import parse_declared_states, parse_node_types, parse_tied_groups
from fastbn.model.family_methods import FamilyMethods
from fastbn.model.family_methods import States as States
from fastbn.model.graph import Graph, parse_graph, sort_topologically, to_names, validate_node_names
from fastbn.model.graph_methods import Nodes
from fastbn.model.lags import Lag
from fastbn.model.third_party_graphs import get_latent_nodes, read_third_party_graph
from fastbn.model.tied_groups import (
    Groups,
    propagate_states,
    sort_groups,
    validate_tied_pair,
)
from fastbn.nodes.defaults import AnyNodeType
from fastbn.presentation import get_renderer
from fastbn.statistics.layout import Layout

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type StatesOption = ByName[Iterable[object] | int]


class StructureOptions(TypedDict, total=False):
    """The keyword arguments of `Structure`."""

    states: dict[Name, list[Label]]
    continuous: list[Name]
    nodes: dict[Name, AnyNodeType]
    hidden: list[Name]
    tied: list[list[Name]]


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Structure(FamilyMethods):
    """A directed acyclic graph whose nodes are columns of the data.

    Parameters
    ----------
    graph : Graph
        A mapping from node to parents, a list of (parent, child) edges, a model string such as
        "[a][b|a]", a networkx graph, a pgmpy or pyAgrum model, or a `Network`, for its structure.
        A parent may be a `Lag`: a node at an earlier step of a sequence.
    states : mapping, optional
        The states of some nodes, in order. A number n means 0 to n - 1, and `Bins` means the
        intervals of a numeric column.
    continuous : list or bool, optional
        The Gaussian nodes, or True for all the nodes that are not in `nodes`.
    nodes : mapping, optional
        The `NodeType` of some nodes, such as `Logistic()`, `Binomial(trials)` or `Poisson()`. The
        values of the last two are numbers, so those nodes are continuous.
    tied : list of lists, optional
        Groups of nodes that share one distribution, with their parents paired in order.
    hidden : list or mapping, optional
        The discrete nodes that have no column, or a mapping from each to its states.

    Examples
    --------
    >>> Structure({"rain": [], "wet": ["rain"]}, states={"rain": ["no", "yes"]})
    Structure({'rain': [], 'wet': ['rain']}, states={'rain': ['no', 'yes']})
    """

    nodes: tuple[Name, ...]
    """In the order given."""
    parents: Mapping[Name, tuple[Name, ...]]
    """The parents of each node, in the order of its table's axes."""
    order: tuple[Name, ...]
    """The nodes with parents first. Equal structures have the same order."""
    states: States
    """The declared states. A fitted node has its own `.states`."""
    continuous: tuple[Name, ...]
    """The nodes whose values are numbers."""
    hidden: tuple[Name, ...]
    """The nodes that have no column."""
    tied: Groups
    """The groups of nodes that share one distribution."""
    lags: tuple[Lag, ...]
    """The parents that are lags, each once."""
    declared_types: Mapping[Name, AnyNodeType]
    """The node types that are not the defaults."""
    fitted_states: States
    """The states of the network that this structure came from. Only `from_tables` uses them."""
    xdsl_template: bytes | None
    """The XDSL file that this graph came from, whose layout and comments a save retains."""
    _continuous: frozenset[Name]
    """The continuous nodes and their lags."""

    _public_names = (
        *("nodes", "parents", "order", "states"),
        *("continuous", "node_types", "hidden", "tied", "lags", "plot"),
    )

    def __init__(
        self,
        graph: Graph,
        *,
        states: StatesOption | None = None,
        continuous: Iterable[Name] | bool | None = None,
        nodes: ByName[AnyNodeType] | None = None,
        tied: Iterable[Iterable[Name]] | None = None,
        hidden: Iterable[Name] | StatesOption | None = None,
    ) -> None:
        if not isinstance(states, Mapping | None):
            raise StructureError("states must be a mapping from node to its states.")
        graph = _unwrap_structure(graph)
        raw_states: dict[Name, object] = {}
        fitted_states: States = {}
        xdsl_template = None
        if isinstance(graph, Structure):
            fitted_states, xdsl_template = graph.fitted_states, graph.xdsl_template
            raw_states.update(graph.states)
            continuous = graph.continuous if continuous is None else continuous
            nodes = graph.declared_types if nodes is None else nodes
            tied = graph.tied if tied is None else tied
            hidden = graph.hidden if hidden is None else hidden
            graph = graph.parents
        elif not isinstance(graph, str | dict | list):
            hidden = get_latent_nodes(graph) if hidden is None else hidden
            if model := read_third_party_graph(graph):
                raw_states.update(model.states)
                continuous = model.continuous if continuous is None else continuous
                graph = model.parents
        raw_states.update((states or {}).items())
        if isinstance(hidden, Mapping):
            raw_states.update(hidden.items())
            hidden = [*hidden]

        parents = parse_graph(graph)
        order = sort_topologically(parents)
        lags = dict.fromkeys([x for node in order for x in parents[node] if isinstance(x, Lag)])
        declared_types, continuous = parse_node_types(parents, nodes, continuous)
        hidden = {*validate_node_names(to_names(hidden, "hidden nodes"), parents, "hidden")}
        declared_states = parse_declared_states(parents, raw_states, continuous)
        vars(self).update(
            nodes=tuple(parents),
            parents=MappingProxyType(parents),
            order=order,
            states=MappingProxyType(declared_states),
            continuous=tuple([node for node in parents if node in continuous]),
            hidden=tuple([node for node in parents if node in hidden]),
            tied=(),
            lags=tuple(lags),
            declared_types=MappingProxyType(declared_types),
            fitted_states=fitted_states,
            xdsl_template=xdsl_template,
            _continuous=continuous.union([lag for lag in lags if lag.node in continuous]),
        )
        if tied is not None:
            self._tie_groups(parse_tied_groups(parents, tied))
        self._validate_families()
        self._validate_hidden()
        if lags:
            require_supported(self.used_features)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        around: Nodes | None = None,
        strength: Mapping[Edge, float] | None = None,
        reference: Graph | None = None,
    ) -> Axes:
        """Draw the graph, and return the axes.

        Parameters
        ----------
        ax, around
            As in `Network.plot`.
        strength : mapping, optional
            A number from 0 to 1 for each edge, such as `bootstrap_edges(...).strength`.
        reference : Structure or graph, optional
            Draw its edges too, and color those that differ between the two CPDAGs.
        """
        renderer = get_renderer()
        if strength is not None and reference is not None:
            raise ValueError("plot takes strength or reference, not both.")
        if reference is not None:
            return renderer.plot_difference(self, to_structure(reference), ax, around)
        if strength is None:
            return renderer.plot_graph(self, ax, around)
        if edges := [edge for edge in self.edges if edge not in strength]:
            raise StructureError(f"strength has no value for the edges {format_values(edges)}.")
        return renderer.plot_strengths(self, {x: strength[x] for x in self.edges}, (), ax, around)

    def with_fitted_states(self, states: States) -> Structure:
        """Return an equal structure whose `fitted_states` are `states`."""
        return self._copy_with(fitted_states=dict(states))

    def with_xdsl_template(self, template: bytes | None) -> Structure:
        """Return an equal structure whose `xdsl_template` is `template`."""
        return self if template is self.xdsl_template else self._copy_with(xdsl_template=template)

    def _copy_with(self, **attributes: object) -> Structure:
        structure = object.__new__(Structure)
        vars(structure).update(vars(self), **attributes)
        vars(structure).pop("_without_fixed_nodes", None)  # It has the old attributes.
        return structure

    @property
    def free_structure(self) -> Structure:
        """The structure in which no node is fixed."""
        return self._without_fixed_nodes if self.fixed_nodes else self

    @cached_property
    def _without_fixed_nodes(self) -> Structure:
        return Structure(self, nodes={node: x.free_type for node, x in self.declared_types.items()})

    @cached_property
    def unlagged(self) -> Structure:
        """The structure without its lags: that of a sequence's initial time slice."""
        graph = {
            node: [parent for parent in parents if not isinstance(parent, Lag)]
            for node, parents in self.parents.items()
        }
        # Fixed parameters are those of the transitions.
        nodes = {
            x: y.free_type if x in self.max_lags else y for x, y in self.declared_types.items()
        }
        return Structure(graph, **(self.get_options() | {"nodes": nodes}))

    def validate_node_names(self, names: Iterable[Name], option: str) -> tuple[Name, ...]:
        """Return `names`. Raise `StructureError`, which names `option`, if one is not a node."""
        return validate_node_names(names, self.parents, option)

    @cached_property
    def initial_family_indices(self) -> Mapping[Name, int]:
        """For each node with lags, the index in `layout` of its family in the initial slices."""
        return {node: index for index, node in enumerate(self.max_lags, len(self.order))}

    @cached_property
    def layout(self) -> Layout:
        """A family for each node, in `order`; then the initial family of each in `max_lags`."""
        columns = (*self.order, *self.lags)
        families = self._list_statistic_columns(self.order)
        if self.lags:
            families += self.unlagged._list_statistic_columns(self.max_lags)
        return Layout(
            [name for name in columns if name not in self._continuous],
            [name for name in columns if name in self._continuous],
            families,
        )

    def get_options(self) -> StructureOptions:
        """Return the keyword arguments, other than defaults, that build it from its `parents`."""
        options = {
            "states": {node: list(states) for node, states in self.states.items()},
            "continuous": list(self.continuous),
            "nodes": dict(self.declared_types),
            "hidden": list(self.hidden),
            "tied": [list(group) for group in self.tied],
        }
        return cast("StructureOptions", {name: value for name, value in options.items() if value})

    def describe_difference(self, other: Structure) -> str | None:
        """Return the first difference between the two, other than the order of nodes, as text."""
        if self is other:
            return None
        if unshared := self.parents.keys() ^ other.parents.keys():
            return f"only one has the nodes {format_values(sorted(unshared, key=repr))}"
        hidden_in_one = {*self.hidden} ^ {*other.hidden}
        for node in self.order:
            for name, left, right in (
                ("parents", self.parents[node], other.parents[node]),
                ("declared states", self.states.get(node, ()), other.states.get(node, ())),
            ):
                if left != right:
                    edges = describe_different_edges(node, left, right)
                    return edges or f"the {name} of {node!r} are {_format_pair(left, right)}"
            if (node in self._continuous) != (node in other._continuous):
                return f"{node!r} is continuous in only one"
            if node in hidden_in_one:
                return f"{node!r} is hidden in only one"
            if self.declared_types.get(node) != other.declared_types.get(node):
                return f"{node!r} has a different node type in each"
        if self.tied != other.tied:
            return f"the tied groups are {_format_pair(self.tied, other.tied)}"
        return None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self.describe_difference(other) is None

    def __hash__(self) -> int:
        return hash(self.order)

    def __reduce__(self) -> tuple[object, ...]:
        state = {"fitted_states": self.fitted_states, "xdsl_template": self.xdsl_template}
        return partial(Structure, **self.get_options()), (dict(self.parents),), state

    def __repr__(self) -> str:
        graph = {node: list(parents) for node, parents in self.parents.items()}
        options: dict[str, object] = {**self.get_options()}
        if self.states:
            options["states"] = {node: abbreviate_states(x) for node, x in self.states.items()}
        arguments = "".join(f", {name}={value!r}" for name, value in options.items())
        return f"Structure({graph!r}{arguments})"

    def _validate_families(self) -> None:
        continuous = self._continuous
        for node, parents in self.parents.items():
            # The default types accept every other family.
            is_mixed = continuous and node not in continuous and not continuous.isdisjoint(parents)
            if is_mixed or node in self.declared_types:
                self.node_types[node].validate_family(self.build_declared_family(node))
        for node, node_type in self.declared_types.items():
            for name in node_type.extra_columns:
                if name == node or (name in self.parents and name not in continuous):
                    raise StructureError(
                        f"{node!r} is {node_type!r}, so {name!r} must be another column of "
                        "numbers. It cannot be a discrete node, or the node itself."
                    )

    def _tie_groups(self, groups: list[tuple[Name, ...]]) -> None:
        for first, *others in groups:
            for node in others:
                validate_tied_pair(first, node, self.parents, self.node_types, self._continuous)
        vars(self)["tied"] = sort_groups(groups, self.family_indices)
        vars(self)["states"] = MappingProxyType(propagate_states(self.states, self.state_classes))

    def _validate_hidden(self) -> None:
        for node in self.hidden:
            if node in self._continuous:
                require_supported({Feature.CONTINUOUS: [node]}, Feature.HIDDEN_DECLARATION)
            if node not in self.states:
                raise StructureError(
                    t"{node!r} is hidden, so no column determines its states. Declare them, as in "
                    t"{Hint('hidden', {node: 2})}."
                )


def to_structure(graph: Graph) -> Structure:
    """Return the structure that `graph` is or has, or else a new one."""
    graph = _unwrap_structure(graph)
    return graph if isinstance(graph, Structure) else Structure(graph)


def _unwrap_structure(graph: Graph) -> Graph:
    """Return the structure of a `Network` or of `Statistics`, and any other graph unchanged."""
    structure = getattr(graph, "structure", None)
    return structure if isinstance(structure, Structure) else graph


def _format_pair(left: Iterable[object], right: Iterable[object]) -> str:
    return f"[{format_values(left)}] and [{format_values(right)}]"
