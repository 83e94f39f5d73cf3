"""XDSL, the format of GeNIe and SMILE."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from math import inf, isnan, prod, sqrt
from statistics import NormalDist
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from fastbn.arrays import Floats
from fastbn.data.labels import Name
from fastbn.formats import xdsl_noisy_max, xdsl_template, xdsl_temporal
from fastbn.formats.common import writing, xml_tree
from fastbn.formats.common.export import (
    Regressions,
    export_distributions,
    export_table,
    reject_lags,
)
from fastbn.formats.common.linear import parse_linear_expression
from fastbn.formats.common.reading import (
    DeclaredFamily,
    NetworkBuilder,
    ParseError,
    Regression,
    build_node_type_error,
    is_number,
    quote_excerpt,
)
from fastbn.formats.protocol import NetworkFormat
from fastbn.model.parameters import Parameters
from fastbn.model.structure import Structure
from fastbn.nodes.fixed.distribution import FixedDistribution
from fastbn.nodes.noisy_max.distribution import NoisyMaxDistribution

NODE_ID = writing.LabelSyntax(
    re.compile(r"[^\W\d_]\w*"), "letters, digits and underscores, with a letter first"
)
STATE_ID = writing.LabelSyntax(re.compile(r"\w+"), "letters, digits and underscores")
TARGET = "XDSL as fastbn writes it"
NORMAL = re.compile(r"\b(?i:normal)\s*+\(([^(),]*+),([^(),]*+)\)")
NOISE = "_noise.term"
"""A placeholder for the normal term of an equation. No identifier has a dot."""
MAX_EXCLUDED_PROBABILITY = 1e-4
"""By the bounds of a Gaussian node. Bounds at 4 standard deviations from the mean exclude less."""


def parse_network(data: bytearray, builder: NetworkBuilder) -> None:
    comments: list[str] = []
    root = xml_tree.parse_xml(data, "smile", comments.append)
    elements = root.get_only_child("nodes").get_children()
    for element in elements:
        node = _get_id(element)
        if element.tag not in (*READERS, "noisymax"):
            raise build_node_type_error(element.line, node, element.tag)
        states = [_get_id(state) for state in element.get_children("state")]
        builder.add_node(element.line, node, None if element.tag == "equation" else states)
        if element.tag == "noisymax":
            xdsl_noisy_max.read_state_order(builder, element, states)
    readers = AGRUM_READERS if xdsl_template.is_written_by_agrum(root) else READERS
    temporal = xdsl_temporal.collect_definitions(root, elements)

    def read_parameters(element: xml_tree.Element, family: DeclaredFamily) -> None:
        if element.tag == "noisymax":
            xdsl_noisy_max.read_definition(builder, element, family)
            return
        tag, reader = readers[element.tag]
        if element.get_children(tag):
            source = element.get_only_child(tag)
            family = family._replace(position=source.line)
            builder.defer_call(reader, builder, family, source.get_text())

    for element in elements:
        node, listings = _get_id(element), element.get_children("parents")
        parents = [name for listing in listings for name in listing.get_text().split()]
        if temporal is not None:
            xdsl_temporal.validate_node(element, parents, temporal)
        has_table = element.tag != "noisymax"
        family = builder.add_family(element.line, node, parents, has_table=has_table)
        read_parameters(element, family)
        if temporal is not None and node not in temporal:
            xdsl_temporal.add_constant_transition(builder, family)
        elif temporal is not None and (definitions := temporal[node]):
            transition = xdsl_temporal.read_transition(builder, family, definitions)
            read_parameters(definitions[-1].element, transition)
    builder.validators.append(partial(_validate_bounds, elements))
    if temporal is None:  # The writer rejects lags.
        builder.xdsl_template = xdsl_template.create_template(root, comments)


def _validate_bounds(elements: list[xml_tree.Element], parameters: Parameters) -> None:
    """Raise `ParseError` if a node's bounds truncate its marginal distribution."""
    bounds: dict[Name, tuple[float, float, int]] = {}
    for element in elements:
        for definition in element.get_children("definition"):
            lower, upper = _parse_bounds(definition, _get_id(element))
            if (lower, upper) != (-inf, inf):
                bounds[_get_id(element)] = lower, upper, definition.line
    if not bounds:
        return
    for node, mean, variance in _compute_marginals(parameters):
        if node not in bounds:
            continue
        lower, upper, line = bounds[node]
        if variance == 0:
            probability = 0.0 if lower <= mean <= upper else 1.0
        else:
            marginal = NormalDist(mean, sqrt(variance))
            probability = min(marginal.cdf(lower) + 1 - marginal.cdf(upper), 1.0)
        if not probability <= MAX_EXCLUDED_PROBABILITY:
            raise ParseError(
                line,
                f"The bounds of {node!r}, lower={lower:g} and upper={upper:g}, "
                f"exclude probability {probability:.3g} of its distribution (mean {mean:.6g}, "
                f"standard deviation {sqrt(variance):.6g}), and fastbn has no truncated Gaussian "
                "nodes. Widen or remove the bounds.",
            )


def _parse_bounds(definition: xml_tree.Element, node: str) -> list[float]:
    texts = definition.get("lower", "-inf"), definition.get("upper", "inf")
    for text in texts:
        if not is_number(text) or isnan(float(text)):
            message = f"The bound {quote_excerpt(text)} of {node!r} is not a number."
            raise ParseError(definition.line, message)
    return [float(text) for text in texts]


def _compute_marginals(parameters: Parameters) -> Iterator[tuple[Name, float, float]]:
    """Yield each Gaussian node's mean and variance. All its parents must be Gaussian."""
    structure = parameters.structure
    pending_children = Counter(x for parents in structure.parents.values() for x in parents)
    means: dict[Name, float] = {}
    # A node's coefficients on the independent noise terms, stored until its last child is done.
    loadings: dict[Name, Floats] = {}
    distributions = export_distributions(parameters, "XDSL")
    for node in structure.order:
        regression = distributions[node]
        if not isinstance(regression, Regressions):
            continue
        mean, *coefficients = regression.term_values.tolist()
        loading = np.zeros(len(means) + 1)
        loading[-1] = sqrt(regression.variances)
        with np.errstate(over="ignore", invalid="ignore"):
            for parent, coefficient in zip(structure.parents[node], coefficients, strict=True):
                mean += coefficient * means[parent]
                loading[: len(loadings[parent])] += coefficient * loadings[parent]
                pending_children[parent] -= 1
                if not pending_children[parent]:
                    del loadings[parent]
            variance = float(np.square(loading).sum())
        means[node] = mean
        if pending_children[node]:
            loadings[node] = loading
        yield node, mean, variance


def _get_id(element: xml_tree.Element) -> str:
    if "id" not in element.attrib:
        raise ParseError(element.line, f"{quote_excerpt(element.tag)} has no id.")
    return element.attrib["id"]


def _read_agrum_table(builder: NetworkBuilder, family: DeclaredFamily, text: str) -> None:
    """aGrUM varies the first parent fastest, where the format specifies the last."""
    *parent_sizes, state_count = family.shape
    values = family.parse_numbers(text.split(), prod(family.shape))
    table = values.reshape(*reversed(parent_sizes), state_count)
    builder.set_table(family, np.moveaxis(table.T, 0, -1))


def _read_deterministic(builder: NetworkBuilder, family: DeclaredFamily, text: str) -> None:
    node = family.node
    states = text.split()
    row_count, state_count = prod(family.shape[:-1]), family.shape[-1]
    if len(states) != row_count:
        message = f"{node!r} has {len(states):,} resulting states, but needs {row_count:,}."
        raise ParseError(family.position, message)
    builder.add_implied_cells(family, row_count * (state_count - 1))
    codes = [builder.get_state_code(family.position, node, state) for state in states]
    table = np.zeros((row_count, state_count))
    table[np.arange(row_count), codes] = 1
    builder.set_table(family, table)


def _read_equation(builder: NetworkBuilder, family: DeclaredFamily, text: str) -> None:
    """Read an equation that is linear in continuous parents, with at most one normal term."""
    left, _, right = text.partition("=")
    (mean_text, scale_text), *other_normals = NORMAL.findall(right) or [("0", "0")]
    expression = parse_linear_expression(NORMAL.sub(f" {NOISE} ", right))
    normal_mean = parse_linear_expression(mean_text)
    is_well_formed = left.strip() == family.node and not other_normals and is_number(scale_text)
    is_valid = is_well_formed and float(scale_text) >= 0 and not family.axes
    if not (is_valid and expression and normal_mean):
        raise ParseError(
            family.position,
            f"{family.node!r} is an equation node that fastbn does not support: "
            f"{quote_excerpt(text)} is not linear in continuous parents with one Normal term.",
        )
    intercept, coefficients = expression
    normal_intercept, normal_coefficients = normal_mean
    multiplier = coefficients.pop(NOISE, 0)
    intercept += multiplier * normal_intercept
    for parent, coefficient in normal_coefficients.items():
        coefficients[parent] = coefficients.get(parent, 0) + multiplier * coefficient
    scale = multiplier * float(scale_text)
    builder.set_regressions(family, [Regression(intercept, coefficients, scale * scale)])


READERS = {
    "cpt": ("probabilities", NetworkBuilder.parse_table),
    "deterministic": ("resultingstates", _read_deterministic),
    "equation": ("definition", _read_equation),
}
"""By node type: the tag of the element that has the parameters, and its reader."""
AGRUM_READERS = READERS | {"cpt": ("probabilities", _read_agrum_table)}


def format_network(parameters: Parameters) -> list[str]:
    reject_lags(parameters.structure, TARGET)
    distributions = {
        node: distribution.source if isinstance(distribution, FixedDistribution) else distribution
        for node, distribution in parameters.distributions.items()
    }
    noisy_nodes = {
        node: distribution
        for node, distribution in distributions.items()
        if isinstance(distribution, NoisyMaxDistribution) and len(distribution.states) > 1
    }
    table_nodes = [node for node in parameters.distributions if node not in noisy_nodes]
    tables = {node: export_table(parameters, node, TARGET) for node in table_nodes}
    names = writing.format_nodes(parameters.structure, NODE_ID, "XDSL")
    states = writing.format_states(parameters, STATE_ID, "XDSL")
    orders = {node: [*range(len(labels))] for node, labels in states.items()}
    orders |= {node: xdsl_noisy_max.get_file_order(x) for node, x in noisy_nodes.items()}
    root = Element("smile", version="1.0", id="unknown", numsamples="10000")
    nodes = SubElement(root, "nodes")
    for node in _order_parents_first(parameters.structure):
        element = SubElement(nodes, "cpt" if node in tables else "noisymax", id=names[node])
        for code in orders[node]:
            SubElement(element, "state", id=states[node][code])
        if parents := parameters.structure.parents[node]:
            xml_tree.add_text(element, "parents", " ".join(names[x] for x in parents))
        parent_orders = [orders[parent] for parent in parents]
        if node in noisy_nodes:
            xdsl_noisy_max.add_definition(element, noisy_nodes[node], states[node], parent_orders)
        else:
            table = tables[node][np.ix_(*parent_orders, orders[node])]
            xml_tree.add_text(element, "probabilities", " ".join(writing.format_rows(table)))
    # pyAgrum requires this element.
    extensions = SubElement(root, "extensions")
    genie = SubElement(extensions, "genie", version="1.0", app="fastbn", name="unknown")
    for node, (x, y) in writing.compute_positions(parameters.structure).items():
        _add_appearance(genie, names[node], x, y)
    if (template := parameters.structure.xdsl_template) is not None:
        return xdsl_template.format_in_template(root, template)
    return xml_tree.format_xml(root)


def _add_appearance(genie: Element, name: str, x: int, y: int) -> None:
    node = SubElement(genie, "node", id=name)
    xml_tree.add_text(node, "name", name)
    SubElement(node, "interior", color="e5f6f7")
    SubElement(node, "outline", color="000080")
    SubElement(node, "font", color="000000", name="Arial", size="8")
    xml_tree.add_text(node, "position", f"{x} {y} {x + 110} {y + 45}")


def _order_parents_first(structure: Structure) -> tuple[Name, ...]:
    """SMILE requires a topological order. The given order is retained if it is one."""
    indices = {node: index for index, node in enumerate(structure.nodes)}
    edges = ((x, node) for node, parents in structure.parents.items() for x in parents)
    is_topological = all(indices[parent] < indices[node] for parent, node in edges)
    return structure.nodes if is_topological else structure.order


FORMAT = NetworkFormat(parse_network, format_network)
