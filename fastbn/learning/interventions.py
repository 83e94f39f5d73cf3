"""Rows with an intervention on a node. They count for its children, but not for that node."""

from collections.abc import Mapping

import numpy as np

from fastbn._native import recode
from fastbn.arrays import Array
from fastbn.data.batch import Batch
from fastbn.data.domain import Domain
from fastbn.data.labels import Name
from fastbn.data.schema import ScanSchema
from fastbn.data.types import ByName, ColumnOption
from fastbn.model.structure import Structure


class Interventions:
    """`columns` names each row's intervened node, or maps nodes to boolean columns."""

    def __init__(
        self,
        structure: Structure,
        schema: ScanSchema,
        columns: ColumnOption | ByName[ColumnOption],
    ) -> None:
        domains: dict[Name, Domain] = {}
        # By column and then by code, the indices of the families that omit such a row.
        masked_families: dict[Name, list[list[int]]] = {}
        if isinstance(columns, Mapping):
            nodes = structure.validate_node_names(columns, "interventions")
            for node, column in zip(nodes, columns.values(), strict=True):
                schema, name = schema.with_column(f"interventions on {node}", column)
                domains[name] = Domain((False, True))
                _, families = masked_families.setdefault(name, [[], []])
                families.append(structure.get_family_index(node))
        else:
            schema, name = schema.with_column("interventions", columns)
            domains[name] = Domain(structure.order)
            masked_families[name] = [[index] for index in range(len(structure.order))]
        self.schema = schema._replace(indicator_columns=domains)
        self._masked_families = list(masked_families.values())

    def build_row_masks(self, batch: Batch) -> dict[int, Array]:
        """Return the `row_masks` of `tabulate_batch`, for a batch of `self.schema`."""
        row_masks: dict[int, Array] = {}
        for codes, families in zip(batch.indicators, self._masked_families, strict=True):
            for code in np.flatnonzero(recode.get_present_mask(codes, len(families))):
                row_masks.update(dict.fromkeys(families[code], -(codes == code).view(np.int8)))
        return row_masks
