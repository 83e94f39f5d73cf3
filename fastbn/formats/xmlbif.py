"""XMLBIF 0.3, which JavaBayes, Weka, AIspace, pgmpy and pyAgrum use."""

from xml.etree.ElementTree import Element, SubElement

from fastbn.formats.common import writing, xml_tree
from fastbn.formats.common.export import export_tables
from fastbn.formats.common.reading import NetworkBuilder, ParseError, build_node_type_error
from fastbn.formats.common.xml_tree import add_text
from fastbn.formats.protocol import NetworkFormat
from fastbn.model.parameters import Parameters

TEXT = writing.LabelSyntax(
    xml_tree.TEXT, "free of control characters other than tabs and line ends"
)


def parse_network(data: bytearray, builder: NetworkBuilder) -> None:
    root = xml_tree.parse_xml(data, "bif")
    network = root.get_only_child("network")
    if legacy_tables := network.get_children("probability"):
        # Its tables have a different axis order.
        raise ParseError(
            legacy_tables[0].line, "<PROBABILITY> is XMLBIF 0.2; fastbn reads version 0.3."
        )
    for variable in network.get_children("variable"):
        node = variable.get_only_child("name").get_text()
        node_type = variable.get("type", "nature")
        if node_type.lower() not in ("nature", "chance", "discrete"):
            raise build_node_type_error(variable.line, node, node_type)
        states = [outcome.get_text() for outcome in variable.get_children("outcome")]
        builder.add_node(variable.line, node, states)
    for definition in network.get_children("definition"):
        node = definition.get_only_child("for").get_text()
        parents = [element.get_text() for element in definition.get_children("given")]
        family = builder.add_family(definition.line, node, parents)
        if definition.get_children("table"):
            table = definition.get_only_child("table")
            text = table.get_text().replace(",", " ")
            builder.defer_call(builder.parse_table, family._replace(position=table.line), text)


def format_network(parameters: Parameters) -> list[str]:
    tables = export_tables(parameters, "XMLBIF")
    names = writing.format_nodes(parameters.structure, TEXT, "XMLBIF")
    positions = writing.compute_positions(parameters.structure)
    root = Element("BIF", VERSION="0.3")
    network = SubElement(root, "NETWORK")
    add_text(network, "NAME", "unknown")
    for node, states in writing.format_states(parameters, TEXT, "XMLBIF").items():
        variable = SubElement(network, "VARIABLE", TYPE="nature")
        add_text(variable, "NAME", names[node])
        for state in states:
            add_text(variable, "OUTCOME", state)
        add_text(variable, "PROPERTY", f"position = {positions[node]}")
    for node, table in tables.items():
        definition = SubElement(network, "DEFINITION")
        add_text(definition, "FOR", names[node])
        for parent in parameters.structure.parents[node]:
            add_text(definition, "GIVEN", names[parent])
        add_text(definition, "TABLE", " ".join(writing.format_rows(table)))
    return xml_tree.format_xml(root)


FORMAT = NetworkFormat(parse_network, format_network)
