"""The assignment of the user's priors to the nodes, also after an update changes those."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from fastbn.data.labels import Name
from fastbn.errors import Expression, Hint, PriorError, format_values, suggest_names
from fastbn.model.parameters import Parameters
from fastbn.model.statistics import Statistics
from fastbn.model.structure import Structure
from fastbn.nodes.defaults import CONTINUOUS_DEFAULT, DISCRETE_DEFAULT, AnyNodeType
from fastbn.nodes.prior import Prior, PriorOption
from fastbn.nodes.protocol import EstimateOptions


def assign_priors(structure: Structure, option: PriorOption) -> dict[Name, Prior]:
    """Return the prior of each node that has one."""
    if option is None:
        return {}
    if structure.fixed_nodes:
        return _assign_to_free_nodes(structure, option)
    if isinstance(option, Mapping):
        by_node = {node: prior for node, prior in option.items() if prior is not None}
        return _validate_by_node(structure, by_node)
    candidates = _list_priors(option)
    node_types = [DISCRETE_DEFAULT, CONTINUOUS_DEFAULT, *structure.declared_types.values()]
    # Instances of one class accept the same priors.
    by_class = {type(node_type): node_type for node_type in node_types}
    priors: dict[Name, Prior] = {}
    named_priors: dict[Name, Prior] = {}
    for node_class, node_type in by_class.items():
        prior = _select_prior(node_type, candidates, by_class.values())
        if prior is None:
            continue
        if (split := prior.split_by_node()) is not None:
            named_priors |= _validate_by_node(structure, split)
        else:
            priors |= {x: prior for x, y in structure.node_types.items() if type(y) is node_class}
    priors |= named_priors
    if candidates and not priors:
        used_types = {type(x): x for x in structure.node_types.values()}.values()
        raise PriorError(
            f"{type(candidates[0]).__name__} applies to no node of this structure. "
            + " ".join(map(_describe_accepted_priors, used_types))
        )
    return priors


def _list_priors(option: Prior | Sequence[Prior] | None) -> list[Prior]:
    return [*map(_validate_prior, option if isinstance(option, list | tuple) else [option])]


def _assign_to_free_nodes(structure: Structure, option: PriorOption) -> dict[Name, Prior]:
    priors = assign_priors(structure.free_structure, option)
    fixed = _list_fully_fixed_nodes(structure)
    if isinstance(option, Mapping):
        named = {*priors}
    else:
        candidates = _list_priors(option)
        named = {node for prior in candidates for node in prior.split_by_node() or ()}
    if nodes := [node for node in structure.nodes if node in fixed and node in named]:
        raise PriorError(
            t"The prior names {format_values(nodes)}, whose parameters are fixed. Remove it from "
            t"the prior, or from {Hint('fixed')}."
        )
    return {node: prior for node, prior in priors.items() if node not in fixed}


def _list_fully_fixed_nodes(structure: Structure) -> set[Name]:
    """A fixed node with lags still needs an estimate for its initial time slices."""
    return {*structure.fixed_nodes}.difference(structure.max_lags)


def find_nodes_without_prior(structure: Structure, option: PriorOption) -> list[Name]:
    """Return the free nodes for which `option` has a prior for no member of the tied group."""
    covered = assign_priors(structure, option).keys() | _list_fully_fixed_nodes(structure)
    return [
        node
        for node in structure.nodes
        if node not in covered and covered.isdisjoint(structure.get_tied_group(node))
    ]


def _select_prior(
    node_type: AnyNodeType, candidates: Sequence[Prior], node_types: Collection[AnyNodeType]
) -> Prior | None:
    """Return the candidate that `node_type` ranks highest, if it accepts any."""
    by_rank: dict[int, Prior] = {}
    for prior in candidates:
        if not isinstance(prior, node_type.prior_types):
            continue
        rank = node_type.rank_prior(prior)
        if rank == 0 and any(
            isinstance(prior, other.prior_types) and other.rank_prior(prior) for other in node_types
        ):
            continue
        if max(rank, 1) in by_rank:
            raise PriorError("A list of priors may have only one for each type of node.")
        by_rank[max(rank, 1)] = prior
    return by_rank[max(by_rank)] if by_rank else None


def _validate_by_node(structure: Structure, priors: Mapping[Name, Prior]) -> dict[Name, Prior]:
    node_types = structure.node_types
    for node, prior in priors.items():
        if node not in node_types:
            raise PriorError(
                f"The prior names {node!r}, which is not a node. {suggest_names(node, node_types)}"
            )
        if not isinstance(prior, node_types[node].prior_types):
            raise PriorError(
                f"{type(_validate_prior(prior)).__name__} does not apply to {node!r}. "
                + _describe_accepted_priors(node_types[node])
            )
    return dict(priors)


def _describe_accepted_priors(node_type: AnyNodeType) -> str:
    from fastbn.nodes.registry import PRIOR_TYPES

    classes = [x for x in PRIOR_TYPES.values() if issubclass(x, node_type.prior_types)]
    names = " or ".join(x.__name__ for x in classes or node_type.prior_types)
    if not names:
        return f"A {node_type.name} node takes no prior."
    return f"A {node_type.name} node takes a {names} prior."


def _validate_prior(prior: object) -> Prior:
    if not isinstance(prior, Prior):
        raise PriorError(
            t"{prior!r} is not a prior. Pass one such as {Hint('prior', Expression('BDeu(10)'))} "
            t"or {Hint('prior', Expression('BGe()'))}."
        )
    return prior


def align_estimate_options(network: Parameters, statistics: Statistics) -> EstimateOptions:
    """Return `network.options`, with each prior aligned to `statistics.states`.

    Hyperparameters that were given by index stay with their labels.
    A network from a version 1 file gets the current pooling rule.
    """
    options = replace(network.options, pool_by_row_count=False)
    old, new = network.structure, statistics.structure
    if old is new and network.states == statistics.states:
        return options
    priors = assign_priors(old, options.prior)
    aligned = {
        node: prior.align_states(
            old.build_family(node, network.states), new.build_family(node, statistics.states)
        )
        for node, prior in priors.items()
        if new.free_structure.node_types.get(node) == old.node_types[node].free_type
    }
    if all(prior is priors[node] for node, prior in aligned.items()):
        return options
    priors |= aligned
    if isinstance(options.prior, Mapping):
        return replace(options, prior=dict([*options.prior.items(), *priors.items()]))
    if isinstance(options.prior, Prior):
        return replace(options, prior=options.prior.combine_by_node(priors))
    return replace(options, prior=[prior.combine_by_node(priors) for prior in options.prior or ()])


def restrict_prior(option: PriorOption, structure: Structure) -> PriorOption:
    """Return `option` without the entries of nodes that `structure` lacks."""

    def select_nodes[P](priors: Iterable[tuple[Name, P]]) -> dict[Name, P]:
        return {node: prior for node, prior in priors if node in structure.parents}

    if isinstance(option, Mapping):
        return select_nodes(option.items())
    if isinstance(option, Prior) and (split := option.split_by_node()) is not None:
        selected = select_nodes(split.items())
        return option.combine_by_node(selected) if selected else None
    if isinstance(option, list | tuple):
        restricted = (restrict_prior(prior, structure) for prior in option)
        return [prior for prior in restricted if isinstance(prior, Prior)]
    return option
