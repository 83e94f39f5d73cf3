"""Cross-validation of structure learning: each fold has its own graph, from the other folds."""

import re
from dataclasses import replace

import numpy as np

from fastbn.capabilities import Feature, require_supported
from fastbn.errors import Message
from fastbn.execution.dataset import open_dataset
from fastbn.learning.fitting import fit_parameters
from fastbn.learning.grouped.estimates import merge_group_warnings, prefix_errors
from fastbn.learning.grouped.rows import load_rows
from fastbn.learning.grouped.scoring import FoldScorer
from fastbn.learning.grouped.validation import CrossValidation, Validation
from fastbn.learning.search.columns import explain_column_errors
from fastbn.learning.search.method import SearchProblem, StructureMethod
from fastbn.learning.search.problem import build_structure, with_rows
from fastbn.model.grouped import ListedParameters
from fastbn.model.report import Report

SEARCH_WARNING_PREFIX = "In the search without fold"
COUNT = re.compile(r"(?<= )\d[\d,.]*(?= )")


def validate_search(
    validation: Validation, problem: SearchProblem, method: StructureMethod
) -> CrossValidation:
    """Learn, fit and score each fold. The folds are those that `Validation.run` would assign."""
    key, generator = validation.create_generator()
    options = problem.dataset.options
    options = replace(options, group_by=validation.select_grouping(options))
    schema = problem.structure.scan_schema._replace(array_order=problem.dataset.schema.array_order)
    dataset = problem.dataset._replace(options=options).with_schema(schema)
    require_supported(dataset.used_features, Feature.SEARCH_VALIDATION)
    with explain_column_errors():
        rows = load_rows(problem.structure, dataset)
    labels, _, folds = validation.assign_rows(rows, key, generator)
    options = replace(rows.options, group_by=None, progress=False)
    networks, totals = [], []
    search_warnings: dict[str, str] = {}
    # A state that only the held-out fold has would change the penalties and degrees of freedom.
    search_rows = rows.without_inferred_states()
    for index, label in enumerate(labels):
        training_indices = np.flatnonzero((folds != index) & (folds >= 0))
        with prefix_errors(t"Without fold {label!r}"):
            training = search_rows.take_rows(training_indices)
            graph = method.learn_graph(with_rows(problem, training, options))
            structure = build_structure(problem, graph.edges)
            training = rows.take_rows(training_indices)
            network = fit_parameters(
                structure, training, options, validation.estimate_options, validation.method
            )
        test_indices = np.flatnonzero(folds == index)
        test_options = replace(options, group_by=np.zeros(len(test_indices), np.int8))
        test = open_dataset(rows.take_rows(test_indices), structure.scan_schema, test_options)
        grouped = ListedParameters(None, (label,), [network], Report({}))
        totals.append(FoldScorer(grouped, {0: 0}, validation.target).score_partition(test))
        networks.append(network)
        for warning in graph.warnings:  # The folds repeat a warning with other counts.
            message = Message(t"{SEARCH_WARNING_PREFIX} {label!r}: {warning}")
            search_warnings.setdefault(COUNT.sub("", warning), message)
    fit_warnings = merge_group_warnings(labels, networks, "the fit without fold")
    messages = [*search_warnings.values(), *fit_warnings]
    result = validation.build_result(labels, np.hstack(totals), messages)
    return replace(result, structures=tuple(network.structure for network in networks))
