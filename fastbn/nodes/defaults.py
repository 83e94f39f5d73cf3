"""The types of the nodes that declare none."""

from typing import Any

from fastbn.nodes.gaussian.node_type import Gaussian
from fastbn.nodes.protocol import NodeType
from fastbn.nodes.table.node_type import Table

type AnyNodeType = NodeType[Any, Any]

DISCRETE_DEFAULT: AnyNodeType = Table()
CONTINUOUS_DEFAULT: AnyNodeType = Gaussian()
