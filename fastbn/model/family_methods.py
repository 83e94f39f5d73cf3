"""What a `Structure` derives from its declarations: the types and families of its nodes."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType

from fastbn.capabilities import Feature, UsedFeatures
from fastbn.data.domain import Domain
from fastbn.data.labels import Label, Name
from fastbn.data.schema import ScanSchema
from fastbn.model.graph_methods import GraphMethods
from fastbn.model.lags import Lag, get_base_node, get_lag_steps
from fastbn.model.tied_groups import (
    Groups,
    find_state_classes,
    sort_groups,
)
from fastbn.nodes.configurations import Configurations
from fastbn.nodes.defaults import CONTINUOUS_DEFAULT, DISCRETE_DEFAULT, AnyNodeType
from fastbn.nodes.family import Family

type States = Mapping[Name, tuple[Label, ...]]


class FamilyMethods(GraphMethods):
    """`Structure` sets and documents the attributes."""

    nodes: tuple[Name, ...]
    states: States
    continuous: tuple[Name, ...]
    hidden: tuple[Name, ...]
    tied: Groups
    lags: tuple[Lag, ...]
    declared_types: Mapping[Name, AnyNodeType]
    _continuous: frozenset[Name]

    @cached_property
    def array_order(self) -> tuple[Name, ...]:
        """The nodes in the order of a 2-D array's columns.

        That is `nodes`, except that nodes named 0 to n - 1, as integers or as text, are in numeric
        order. A hidden node with another name keeps its index.
        """
        if not (0 in self.parents or "0" in self.parents):
            return self.nodes
        hidden = {*self.hidden}
        observed = [node for node in self.parents if node not in hidden]
        for nodes in (self.nodes, observed):
            by_text = {str(node): node for node in nodes}
            if all(str(index) in by_text for index in range(len(nodes))):
                replacements = {node: by_text[str(index)] for index, node in enumerate(nodes)}
                return tuple(replacements.get(node, node) for node in self.parents)
        return self.nodes

    @cached_property
    def node_types(self) -> Mapping[Name, AnyNodeType]:
        """The type of every node. The defaults are `Table()` and `Gaussian()`."""
        defaults = {
            node: CONTINUOUS_DEFAULT if node in self._continuous else DISCRETE_DEFAULT
            for node in self.parents
        }
        return MappingProxyType({**defaults, **self.declared_types})

    @cached_property
    def iterative_nodes(self) -> tuple[Name, ...]:
        """The nodes that are fitted by an optimizer, in `order`."""
        types = self.declared_types
        return tuple([node for node in self.order if node in types and types[node].is_iterative])

    @cached_property
    def fixed_nodes(self) -> tuple[Name, ...]:
        """The nodes whose parameters a fit does not change. See `model.fixed`."""
        return tuple([node for node, x in self.declared_types.items() if x.free_type is not x])

    @cached_property
    def used_features(self) -> UsedFeatures:
        """The features that `require_supported` restricts, each with the nodes that use it."""
        features = {
            Feature.GLM: self.iterative_nodes,
            Feature.LAGS: self.lags,
            Feature.HIDDEN: self.hidden,
        }
        return {feature: names for feature, names in features.items() if names}

    @cached_property
    def tied_groups(self) -> Mapping[Name, tuple[Name, ...]]:
        """The group of each tied node."""
        return {node: group for group in self.tied for node in group}

    @cached_property
    def state_classes(self) -> Groups:
        """The sets of discrete nodes that have the same states, because of `tied`."""
        if not self.tied:
            return ()
        classes = find_state_classes(self.tied, self.parents, self._continuous)
        return sort_groups(classes, self.family_indices)

    @cached_property
    def max_lags(self) -> Mapping[Name, int]:
        """The longest lag of each node that has one, in `order`."""
        if not self.lags:
            return {}
        lags = {x: max(map(get_lag_steps, self.parents[x]), default=0) for x in self.order}
        return {node: steps for node, steps in lags.items() if steps}

    def is_continuous(self, node: Name) -> bool:
        return node in self._continuous

    def get_tied_group(self, node: Name) -> tuple[Name, ...]:
        """Return the nodes that share its distribution, itself included."""
        return self.tied_groups.get(node, (node,))

    def get_family_index(self, node: Name) -> int:
        """Return the index of its family in `layout`."""
        return self.family_indices[node]

    def get_discrete_parents(self, node: Name) -> tuple[Name, ...]:
        if not self._continuous:
            return self.parents[node]
        return tuple(name for name in self.parents[node] if name not in self._continuous)

    def get_continuous_parents(self, node: Name) -> tuple[Name, ...]:
        return tuple(name for name in self.parents[node] if name in self._continuous)

    def build_family(self, node: Name, states: States) -> Family:
        """Return the family of `node`, given the `states` of the discrete nodes."""
        continuous = self._continuous
        parents = discrete_parents = parent_nodes = self.parents[node]
        if continuous:
            discrete_parents = tuple([name for name in parents if name not in continuous])
        if self.lags:
            parent_nodes = tuple(map(get_base_node, parents))
        parent_states = tuple([states[name] for name in parent_nodes if name not in continuous])
        return Family(
            node,
            parents,
            () if node in continuous else states[node],
            Configurations(discrete_parents, parent_states),
            parent_nodes,
            self.continuous,
        )

    def build_declared_family(self, node: Name) -> Family:
        """Return the family of `node`. States that are not declared are empty."""
        return self.build_family(node, self._states_or_empty)

    @cached_property
    def family_indices(self) -> Mapping[Name, int]:
        """The index of each node's family in `layout`."""
        return {node: index for index, node in enumerate(self.order)}

    @cached_property
    def scan_schema(self) -> ScanSchema:
        """The columns of `layout`, other than the lags."""
        discrete = {
            node: Domain(self.states[node]) if node in self.states else None
            for node in self.order
            if node not in self._continuous
        }
        continuous = tuple([node for node in self.order if node in self._continuous])
        return ScanSchema(
            discrete, continuous, self.array_order, excluded_columns=frozenset(self.hidden)
        )

    @cached_property
    def _states_or_empty(self) -> States:
        return {**dict.fromkeys(self.parents, ()), **self.states}

    def _list_statistic_columns(self, nodes: Iterable[Name]) -> list[tuple[Name, ...]]:
        """The default types use the whole family, and are not asked, which saves calls."""
        return [
            self.declared_types[node].get_statistic_columns(self.build_declared_family(node))
            if node in self.declared_types
            else (*self.parents[node], node)
            for node in nodes
        ]
