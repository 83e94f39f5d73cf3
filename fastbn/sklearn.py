"""A scikit-learn classifier. It needs the `sklearn` extra."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

import fastbn as fb
from fastbn.api.features import (
    Features,
    choose_bins,
    convert_features,
    list_column_names,
    read_features,
)
from fastbn.arrays import Array, Floats
from fastbn.data.intervals import are_bins
from fastbn.data.labels import Label, Name
from fastbn.errors import Hint, emit_warnings, format_values
from fastbn.learning.method import FitMethod
from fastbn.learning.search.method import StructureMethod
from fastbn.model.graph import Graph, to_names, validate_node_names
from fastbn.nodes.configurations import encode_state
from fastbn.nodes.prior import PriorOption

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import Tags, check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("This needs scikit-learn: pip install 'fastbn[sklearn]'.") from error

DEFAULT_TARGET = "class"


class BayesianNetworkClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Predict a class from its posterior in a Bayesian network.

    Features may be numbers, times or labels, and may be missing. In a prediction, a label that
    the fit did not see is missing.

    Parameters
    ----------
    structure : Structure, graph or structure-learning method, optional
        A graph over the features and the class, or a method such as `OrderSearch()` that learns
        one. By default, a tree-augmented network is learned.
    prior : prior, None or "auto", default "auto"
        As in `fit`. "auto" adds half a row to each cell, and `BGe()` for continuous features.
    target : name, optional
        The class's node. By default it is the name of `y`, or else the node that `X` lacks.
    bins : int or mapping, default 5
        The number of quantile bins of each numeric feature, or a number or `Bins` by feature.
        In a given graph, only undeclared features with fractions are binned.
    continuous : list, optional
        The features to model as Gaussian nodes, instead of binning them.
    exclude : list, optional
        The features to ignore, such as identifiers.
    method : EM or LikelihoodWeighting, optional
        As in `fit`, where by default each node uses the rows in which its family is complete; or
        as in `predict_proba`, for the rows that have no exact result.
    threads : int, optional
        As in `fit`.

    Attributes
    ----------
    network_ : Network
    target_ : name
        The class's node in `network_`.
    classes_, n_features_in_, feature_names_in_
        As in every scikit-learn classifier.
    """

    def __init__(
        self,
        structure: Graph | StructureMethod | None = None,
        prior: PriorOption | Literal["auto"] = "auto",
        *,
        target: Name | None = None,
        bins: int | Mapping[Name, int | fb.Bins] = 5,
        continuous: Iterable[Name] | None = None,
        exclude: Iterable[Name] | None = None,
        method: FitMethod | fb.LikelihoodWeighting | None = None,
        threads: int | None = None,
    ) -> None:
        self.structure = structure
        self.prior = prior
        self.target = target
        self.bins = bins
        self.continuous = continuous
        self.exclude = exclude
        self.method = method
        self.threads = threads

    def fit(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the network, and return the estimator. A row of weight 2 counts as two rows."""
        X = _validate_features(X)
        validate_data(self, X, y, skip_check_array=True)
        labels = column_or_1d(check_array(y, ensure_2d=False, dtype=None), warn=True)
        check_classification_targets(labels)
        check_consistent_length(X, labels, sample_weight)
        weights = None if sample_weight is None else _validate_weights(sample_weight)
        classes = np.unique(labels)

        if self.structure is None or isinstance(self.structure, StructureMethod):
            graph, search = None, self.structure
        else:
            graph, search = fb.Structure(self.structure), None
        target, names = self._name_columns(X, getattr(y, "name", None), graph)
        validate_node_names(self.bins if isinstance(self.bins, Mapping) else (), names, "bins")
        excluded = validate_node_names(to_names(self.exclude, "exclusions"), names, "exclude")
        features = {x: column for x, column in read_features(X, names).items() if x not in excluded}
        declared = graph or fb.Structure({name: [] for name in (*features, target)})
        columns = convert_features(features, _find_label_nodes(declared.states))
        continuous = validate_node_names(
            to_names(self.continuous, "continuous features"), declared.parents, "continuous"
        )
        undeclared = declared.parents.keys() - {*continuous, *declared.continuous, *declared.states}
        candidates = {name: column for name, column in columns.items() if name in undeclared}
        states: dict[Name, Iterable[object]] = {
            **choose_bins(
                candidates, self.bins, weights, bin_integers=graph is None, threads=self.threads
            )
        }
        if target in undeclared:
            states[target] = classes.tolist()
        continuous = (*declared.continuous, *continuous)

        rows = columns | {target: labels}
        if graph is None:
            structure = fb.learn_structure(
                rows,
                states=states,
                continuous=continuous,
                method=search or fb.TreeAugmented(target),
                weights=weights,
                threads=self.threads,
            )
        else:
            structure = fb.Structure(graph, states=states, continuous=continuous)
        prior = [fb.Dirichlet(0.5), fb.BGe()] if isinstance(self.prior, str) else self.prior
        if isinstance(self.prior, str) and self.prior != "auto":
            raise fb.PriorError(f'prior must be a prior, None or "auto", not {self.prior!r}.')
        method = None if isinstance(self.method, fb.LikelihoodWeighting) else self.method
        self.network_ = fb.fit(
            structure, rows, prior=prior, method=method, weights=weights, threads=self.threads
        )
        self.classes_, self.target_, self._feature_nodes = classes, target, names
        return self

    def predict_proba(self, X: Features) -> Floats:
        """Return the probability of each of `classes_`, with a row for each row of `X`.

        A row that has probability zero, which needs `prior=None`, gets the class's marginal.
        """
        check_is_fitted(self)
        X = _validate_features(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        network, target = self.network_, self.target_
        features = read_features(X, self._feature_nodes)
        rows = convert_features(features, _find_label_nodes(network.parameters.states))
        unseen_counts: dict[Name, int] = {}
        method = self.method if isinstance(self.method, fb.LikelihoodWeighting) else None
        posteriors = np.asarray(
            network.predict_proba(
                rows,
                target,
                method=method,
                unknown="missing",
                skipped=unseen_counts,
                threads=self.threads,
            )
        )
        if names := [x for x, count in unseen_counts.items() if count > max(len(X) / 2, 1)]:
            message = f"Most labels of {format_values(names)} were not in the fit, so are missing."
            emit_warnings(message)
        if (is_impossible := np.isnan(posteriors[:, 0])).any():
            posteriors[is_impossible] = network.query(target, method=method)
        # A structure may declare the class's states in another order, or states that y lacks.
        codes = [encode_state(target, network[target].states, x)[0] for x in self.classes_]
        if codes == [*range(posteriors.shape[1])]:
            return posteriors
        return np.asarray(posteriors[:, codes] / posteriors[:, codes].sum(axis=1, keepdims=True))

    def predict_log_proba(self, X: Features) -> Floats:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Features) -> Array:
        """Return the most probable class of each row."""
        codes = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[codes])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _name_columns(
        self, X: Features, y_name: Name | None, graph: fb.Structure | None
    ) -> tuple[Name, list[Name]]:
        """Return the node of the class, and that of each column of `X`."""
        names = list_column_names(X)
        target = self.target
        if graph is None:
            if target is None:
                target = y_name if isinstance(y_name, str) and y_name else DEFAULT_TARGET
                while target in names:
                    target = f"{target}_"
        else:
            nodes = [node for node in graph.array_order if node not in graph.hidden]
            if target is None:
                absent = [node for node in nodes if node not in names]
                target = absent[0] if len(absent) == 1 else y_name
            if target is None or target not in nodes:
                raise fb.StructureError(
                    t"Pass {Hint('target')} with the class's node, one of {format_values(nodes)}."
                )
            if names == [*range(len(names))] and len(nodes) == len(names) + 1:
                names = [node for node in nodes if node != target]
        if target in names:
            raise fb.StructureError(f"The target {target!r} is also a column of X. Remove it.")
        return target, names


def _validate_features(X: Features) -> Features:
    """A frame keeps the type of each column. Anything else becomes a 2-D array."""
    if hasattr(X, "columns") and min(X.shape):
        return X
    dtype = object if isinstance(X, list) else None  # NumPy would turn numbers beside text to text.
    features: Array = check_array(X, dtype=dtype, ensure_all_finite=False)
    return features


def _find_label_nodes(states: Mapping[Name, Sequence[Label]]) -> set[Name]:
    return {node for node, labels in states.items() if not are_bins(labels)}


def _validate_weights(sample_weight: ArrayLike) -> Floats:
    weights: Floats = check_array(sample_weight, ensure_2d=False, dtype=np.float64)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must have one dimension, not the shape {weights.shape}.")
    if not weights.any():
        raise ValueError("sample_weight must have a weight that is not zero.")
    return weights
