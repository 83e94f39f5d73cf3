"""Adding rows to the statistics of a network, each input once and with the fit's options."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from fastbn.data.binning import create_binning
from fastbn.data.formula_escape import unescape_formula
from fastbn.data.labels import Label, Name
from fastbn.data.levels import Levels
from fastbn.data.options import Csv, ScanOptions
from fastbn.data.schema import Coded
from fastbn.data.sources.files.inputs import list_input_files
from fastbn.data.sources.files.registry import detect_format
from fastbn.data.types import Data
from fastbn.errors import DataError, Expression, Hint
from fastbn.execution.dataset import open_dataset
from fastbn.learning.estimate import estimate_parameters
from fastbn.learning.fitting import compute_statistics
from fastbn.learning.inputs import InputTracker, identify_batch
from fastbn.learning.priors import align_estimate_options, restrict_prior
from fastbn.model.grouped import require_same_grouping
from fastbn.model.parameters import Parameters
from fastbn.model.statistics import Statistics
from fastbn.model.stored_options import CSV_OPTIONS, SCAN_OPTIONS, StoredOptions
from fastbn.model.structure import States, Structure
from fastbn.nodes.protocol import EstimateOptions


@dataclass(frozen=True, kw_only=True, slots=True)
class UpdateOptions:
    """The arguments of `Network.update`."""

    scan: ScanOptions = field(default_factory=ScanOptions)
    overridden: frozenset[str] = frozenset()
    """The fields of `scan`, and `coded`, that replace the options stored by the fit."""
    coded: bool = False
    csv_options: bool = True
    decay: float | None = None
    align: Structure | None = None
    new_sequences: bool = False
    validate_added: Callable[[Statistics, Statistics], None] | None = None
    """Called with the statistics of the earlier rows and of the new ones, if there are any."""

    def __post_init__(self) -> None:
        if self.decay is not None and not 0 <= self.decay <= 1:
            raise ValueError(f"decay must be from 0 to 1, not {self.decay}.")


def update_parameters(
    network: Parameters, data: Data | None, summaries: Iterable[Statistics], options: UpdateOptions
) -> Parameters:
    """Add the rows of `data` (None for no rows) and of `summaries`, and estimate again."""
    if (earlier := network.statistics) is None:
        raise DataError(
            "This network was given its parameters, so it has no statistics to update. To move it "
            "towards new rows, fit them with the prior BDe(network, size)."
        )
    total = update_statistics(earlier, data, summaries, options)
    updated = estimate_parameters(total, update_estimate_options(network, total, options))
    new_states = find_new_states(network.states, total.states)
    return replace(updated, report=replace(updated.report, new_states=new_states))


def update_statistics(
    earlier: Statistics, data: Data | None, summaries: Iterable[Statistics], options: UpdateOptions
) -> Statistics:
    """Return `earlier` plus those of the rows and of the `summaries` that it has not counted."""
    earlier.validate_update(options.new_sequences)
    earlier = replace(earlier, inputs=replace(earlier.inputs, counted=(), skipped=()))
    if earlier.structure.fixed_nodes:
        # This declares their states, so that parameters given by position keep their labels.
        earlier = earlier.with_fixed(earlier.fixed)
    if options.align is not None:
        earlier = earlier.align_families(options.align)
        earlier.validate_update(options.new_sequences)
    batch = None if options.scan.batch_id is None else identify_batch(options.scan.batch_id)
    if batch and earlier.inputs.contains(batch):
        return replace(earlier, inputs=earlier.inputs.record_skipped(batch))
    return _add_new_inputs(earlier, data, summaries, options)


def update_estimate_options(
    network: Parameters, total: Statistics, options: UpdateOptions
) -> EstimateOptions:
    """Return the options of `network`, with its prior converted to the structure of `total`."""
    estimate_options = align_estimate_options(network, total)
    if options.align is not None:
        prior = restrict_prior(estimate_options.prior, options.align)
        estimate_options = replace(estimate_options, prior=prior)
    return estimate_options


def find_new_states(old: States, new: States) -> dict[Name, list[Label]]:
    new_states = {}
    for node, states in new.items():
        old_states = {*map(str, old.get(node, ()))}  # Integers may have become text.
        if added := [state for state in states if str(state) not in old_states]:
            new_states[node] = added
    return new_states


def _add_new_inputs(
    earlier: Statistics, data: Data | None, summaries: Iterable[Statistics], options: UpdateOptions
) -> Statistics:
    structure, inputs, stored = earlier.structure, earlier.inputs, earlier.options
    added: Statistics | None = None
    for summary in summaries:
        require_same_grouping(earlier, summary, "add")
        if inputs.contains(summary.inputs):
            inputs = inputs.record_skipped(summary.inputs)
        else:
            added = summary if added is None else added + summary
    if data is not None:
        data, scan, stored = _apply_stored_options(earlier, data, options)
        counted = inputs if added is None else inputs + added.inputs
        with InputTracker(structure.nodes, data, scan, counted) as tracker:
            new = None if tracker.is_empty else _summarize_rows(earlier, tracker.data, scan)
            # The files of an iterator are known to be skipped only after the pass.
            if new is None or tracker.collect_inputs().is_empty:
                inputs = inputs.record_skipped(tracker.collect_inputs())
            else:
                summary = tracker.attach_inputs(new)
                added = summary if added is None else added + summary
    elif added is not None and options.scan.batch_id is not None:
        batch = identify_batch(options.scan.batch_id)
        added = replace(added, inputs=added.inputs.identify_by(batch))

    earlier = replace(earlier, inputs=inputs)
    if added is None:
        return earlier
    if added.options.has_interventions and not stored.has_interventions:
        # No column applies by default, but `align_families` must know that rows were omitted.
        stored = replace(stored, values={**stored.values, "interventions": {}})
    added = _match_escaped_labels(added, earlier)
    if options.validate_added is not None:
        options.validate_added(earlier, added)
    total = (earlier if options.decay is None else options.decay * earlier) + added
    return replace(total, options=stored)


def _summarize_rows(earlier: Statistics, data: Data, scan: ScanOptions) -> Statistics:
    """Return the statistics of `data`. A column that had bins may now have raw numbers."""
    structure, tables = earlier.structure, earlier.tables
    bins = {
        name: earlier.states[name]
        for name, levels in zip(tables.layout.discrete, tables.levels, strict=True)
        if name in structure.parents and name not in structure.states
        if levels.orders and create_binning(earlier.states[name])
    }
    if not bins:
        return compute_statistics(structure, data, scan)
    statistics = compute_statistics(Structure(structure, states=bins), data, scan)
    return replace(statistics, structure=structure)


def _match_escaped_labels(added: Statistics, earlier: Statistics) -> Statistics:
    """Rename a CSV label such as `'=1+1` to the earlier label `=1+1`, as fastbn escaped it."""
    old_levels = dict(zip(earlier.tables.layout.discrete, earlier.tables.levels, strict=True))

    def match_levels(new: Levels, old: Levels) -> Levels:
        if new.missing_tokens is None:
            return new
        old_labels, new_labels = {*old.labels}, {*new.labels}
        renamed: dict[Label, Label] = {
            label: original
            for label in new_labels - old_labels
            if isinstance(label, str)
            and (original := unescape_formula(label)) in old_labels
            and original not in new_labels
        }
        return new._replace(labels=tuple(renamed.get(label, label) for label in new.labels))

    columns = zip(added.tables.layout.discrete, added.tables.levels, strict=True)
    levels = [match_levels(new, old_levels.get(name, new)) for name, new in columns]
    return replace(added, tables=replace(added.tables, levels=levels))


def _apply_stored_options(
    earlier: Statistics, data: Data, options: UpdateOptions
) -> tuple[Data, ScanOptions, StoredOptions]:
    """Return the wrapped data, the options with which to read it, and those to store next."""
    stored = earlier.options
    if options.coded and not isinstance(data, Coded):
        data = Coded(data)
    explicit = StoredOptions.from_scan(data, options.scan)
    overridden = {*options.overridden, *explicit.values, *explicit.ambiguous}
    if not options.csv_options:
        overridden.update(CSV_OPTIONS)
    _reject_ambiguous_options(stored.ambiguous - overridden, data)

    defaults: dict[str, Any] = {x: stored.values[x] for x in stored.values.keys() - overridden}
    open_rows = partial(open_dataset, schema=earlier.structure.scan_schema, options=options.scan)
    csv_defaults = {name: defaults[name] for name in CSV_OPTIONS if name in defaults}
    if csv_defaults and not open_rows(data).is_distributed:
        data = Csv(data, **csv_defaults)
    if defaults.get("coded"):
        data = Coded(data)
    for name in ("sequence", "time"):
        if name in defaults and not open_rows(data).has_column(defaults[name]):
            del defaults[name]
    if options.scan.time is None and "time" not in defaults:
        defaults.pop("step", None)
    scan = replace(options.scan, **{x: defaults[x] for x in SCAN_OPTIONS if x in defaults})
    return data, scan, stored.resolve_ambiguous(overridden, explicit)


def _reject_ambiguous_options(ambiguous: frozenset[str], data: Data) -> None:
    for name in sorted(ambiguous):
        if name in CSV_OPTIONS:
            if not any(detect_format(file).name == "csv" for file in list_input_files(data)):
                continue
            enable, disable = Hint(name, None, "Csv(data, {}...)"), Hint("csv_options", False)
        elif name == "coded":
            enable, disable = Hint(name, True), Hint(name, False)
        elif name == "group_by":
            raise DataError(
                t"The groups of the earlier rows were an array, not a column. Pass the labels of "
                t"the new rows as {Hint('group_by')}."
            )
        else:
            enable, disable = Hint(name), Hint(name, Expression("None"))
        raise DataError(
            t"The {name} option of the earlier rows is not known: it was an array, or differed "
            t"between added statistics, or the model is a weighted version 1 file. For the new "
            t"rows, pass {enable} or {disable}."
        )
