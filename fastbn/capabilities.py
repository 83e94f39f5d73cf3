"""The combinations of features that fastbn does not support.

Both the errors and the table in docs/restrictions.md come from `RESTRICTIONS`.
"""

from collections.abc import Collection, Mapping
from enum import StrEnum
from string.templatelib import Template
from typing import NamedTuple

from fastbn.errors import (
    DataError,
    Expression,
    FastbnException,
    Hint,
    PriorError,
    StructureError,
    format_values,
)


class Feature(StrEnum):
    # Of a structure or a fit.
    GLM = "GLM nodes"
    """Nodes of any type that is fitted by an optimizer, and so has no sufficient statistics."""
    LAGS = "lags"
    HIDDEN = "hidden nodes"
    TIED = "tied nodes"
    CONTINUOUS = "continuous nodes"
    NON_CONJUGATE = "noisy-MAX or other nodes without a conjugate prior"
    SPARSE = "sparse families of 2**22 numbers or more"
    EXPECTED_STATISTICS = "a fit by EM, MeanField or Gibbs"
    SEPARATE_FITS = "group_by or cross_validate with GLM nodes or a method"
    SEARCH_VALIDATION = "cross_validate_learning"
    HIDDEN_DECLARATION = "a declaration as hidden"
    # Of the data.
    SEQUENCE_INFERENCE = "lags with hidden nodes, missing values or absent steps"
    STREAM = "data that can be read only once"
    PARTITIONED = "a Dask or Spark DataFrame"
    ARRAY_OPTION = "an array as an option"
    MISSING_CONTINUOUS = "missing continuous values"
    FRACTIONAL_WEIGHTS = "fractional weights"
    INTERVENTIONS = "interventions"
    # Operations.
    SUMMARIZE = "summarize, or fit without a method"
    ADD = "adding, scaling or updating statistics"
    GROUPED_STATISTICS = "summarize with group_by"
    ALIGN = "align_families"
    SCORE = "score"
    COMPARE = "compare"
    QUERY = "scoring, predicting or imputing rows"
    APPROXIMATE_ROWS = "LikelihoodWeighting in predictions"
    CONDITIONAL_SAMPLE = "sample with given"
    JOINT = "joint_gaussian or a BDe prior network"
    ITERATIVE_METHOD = "EM, MeanField or Gibbs"
    MISSING_IN_FAMILY = "EM, MeanField or Gibbs on missing values in the same family"
    METHOD_WITH_LAGS = "MeanField or Gibbs with lags"
    BAYESIAN_METHOD = "MeanField or Gibbs"
    GIBBS = "Gibbs"
    JOINT_IMPUTATION = "joint imputation"
    PARAMETER_POSTERIORS = "MeanField or Gibbs on missing values in the same family"
    MARGINAL_LIKELIHOOD = "MeanField, or a prior as a score"
    DISCRETE_JOINT_QUERY = "discrete nodes in one joint query"
    PC = "PC"


type UsedFeatures = Mapping[Feature, Collection[object]]
"""The features in use, each with the nodes or options that use it, if it has any."""


class Restriction(NamedTuple):
    feature: Feature
    context: Feature
    error_type: type[FastbnException]
    reason: str
    remedy: str | Template


_EM = Hint("method", Expression("EM()"))
_MEAN_FIELD = Hint("method", Expression("MeanField()"))
_NO_METHOD = t"Drop those rows, or omit {Hint('method')}."
_REREADABLE = "Pass a table, files or a list of batches."
_NOT_SUFFICIENT = "their fit depends on every row"

RESTRICTIONS = (
    Restriction(Feature.GLM, Feature.ALIGN, StructureError, _NOT_SUFFICIENT, "Fit the rows."),
    Restriction(
        Feature.HIDDEN, Feature.ALIGN, StructureError, "they have no counts", "Fit the rows."
    ),
    Restriction(
        Feature.GLM,
        Feature.LAGS,
        StructureError,
        "the optimizer does not read lagged columns",
        "Add the lagged values to the data as columns.",
    ),
    Restriction(
        Feature.GLM,
        Feature.TIED,
        StructureError,
        "each has its own optimizer",
        "Tie only table, Gaussian and noisy-MAX nodes.",
    ),
    Restriction(
        Feature.GLM,
        Feature.HIDDEN,
        StructureError,
        "the optimizer needs complete families",
        "Use table or Gaussian nodes.",
    ),
    Restriction(
        Feature.NON_CONJUGATE,
        Feature.PARAMETER_POSTERIORS,
        StructureError,
        "they have no posterior",
        t"Pass {_EM}, or give their parameters in {Hint('fixed')}.",
    ),
    Restriction(
        Feature.NON_CONJUGATE,
        Feature.MARGINAL_LIKELIHOOD,
        PriorError,
        "their marginal likelihood has no closed form",
        t"Fit with {_EM}, or score with 'bic'.",
    ),
    Restriction(
        Feature.CONTINUOUS,
        Feature.DISCRETE_JOINT_QUERY,
        StructureError,
        "the result is either a table or a mean and covariance",
        "Query the continuous nodes given each state, or draw a sample.",
    ),
    Restriction(
        Feature.CONTINUOUS,
        Feature.HIDDEN_DECLARATION,
        StructureError,
        "only a discrete node can be hidden",
        "Declare a discrete hidden node with several states.",
    ),
    Restriction(
        Feature.HIDDEN,
        Feature.SUMMARIZE,
        StructureError,
        "they have no column to count",
        t"Pass {_EM}, {_MEAN_FIELD} or {Hint('method', Expression('Gibbs()'))}.",
    ),
    Restriction(Feature.GLM, Feature.STREAM, DataError, "their fit takes many passes", _REREADABLE),
    Restriction(
        Feature.GLM,
        Feature.ADD,
        DataError,
        _NOT_SUFFICIENT,
        t"Fit all the rows in one call, with {Hint('weights')} to discount older ones.",
    ),
    Restriction(
        Feature.GLM,
        Feature.COMPARE,
        StructureError,
        _NOT_SUFFICIENT,
        "Compare their to_frame(interval=0.95), or networks without them.",
    ),
    Restriction(
        Feature.GLM,
        Feature.BAYESIAN_METHOD,
        StructureError,
        "they have no conjugate prior",
        t"Pass {Hint('method', Expression('MCMC()'))} or {_EM}.",
    ),
    Restriction(
        Feature.GLM,
        Feature.JOINT,
        StructureError,
        "only a Logistic node with discrete parents and up to 2**18 cells has an exact table",
        "Estimate it from a sample of the network.",
    ),
    Restriction(
        Feature.LAGS,
        Feature.JOINT,
        StructureError,
        "the distribution changes from step to step",
        "Estimate it from a sample of the network.",
    ),
    Restriction(
        Feature.LAGS,
        Feature.APPROXIMATE_ROWS,
        StructureError,
        "its draws do not span the steps of a sequence",
        t"Omit {Hint('method')}.",
    ),
    Restriction(
        Feature.LAGS,
        Feature.CONDITIONAL_SAMPLE,
        StructureError,
        "given describes one step, and a sample is a sequence",
        "Use predict_proba(smooth=True), or apply_intervention.",
    ),
    Restriction(
        Feature.GLM,
        Feature.MISSING_IN_FAMILY,
        StructureError,
        "they have no expected statistics",
        _NO_METHOD,
    ),
    Restriction(
        Feature.SEQUENCE_INFERENCE,
        Feature.BAYESIAN_METHOD,
        StructureError,
        "they impute each row independently",
        t"Pass {_EM}, which also takes a prior.",
    ),
    Restriction(
        Feature.SEQUENCE_INFERENCE,
        Feature.JOINT_IMPUTATION,
        StructureError,
        "it completes one row at a time, and unknown values link the steps",
        t"Omit {Hint('joint')}, or use decode_sequences for the most probable path.",
    ),
    Restriction(
        Feature.SPARSE,
        Feature.SEQUENCE_INFERENCE,
        StructureError,
        "inference across steps needs dense tables",
        "Drop parents, or start a new sequence after each missing value.",
    ),
    Restriction(
        Feature.SPARSE,
        Feature.MISSING_IN_FAMILY,
        StructureError,
        "their expected counts would be dense",
        t"Drop parents, or omit {Hint('method')}.",
    ),
    Restriction(
        Feature.METHOD_WITH_LAGS,
        Feature.STREAM,
        DataError,
        "the lags take a second pass",
        _REREADABLE,
    ),
    Restriction(
        Feature.INTERVENTIONS,
        Feature.ITERATIVE_METHOD,
        DataError,
        "the E step uses every family in every row",
        t"Omit {Hint('interventions')} or {Hint('method')}.",
    ),
    Restriction(
        Feature.INTERVENTIONS,
        Feature.PC,
        DataError,
        "its tests assume that every row has one distribution",
        t"Pass only the observational rows, or omit {Hint('method')}.",
    ),
    Restriction(
        Feature.MISSING_CONTINUOUS,
        Feature.BAYESIAN_METHOD,
        StructureError,
        "they impute only discrete cells",
        t"Pass {_EM}, or drop those rows.",
    ),
    Restriction(
        Feature.FRACTIONAL_WEIGHTS,
        Feature.GIBBS,
        DataError,
        "it imputes each copy of a weighted row separately",
        t"Pass {_EM} or {_MEAN_FIELD}.",
    ),
    Restriction(
        Feature.PARTITIONED,
        Feature.GIBBS,
        DataError,
        "each sweep would be a distributed job",
        t"Pass {_EM} or {_MEAN_FIELD}.",
    ),
    Restriction(
        Feature.EXPECTED_STATISTICS,
        Feature.ADD,
        DataError,
        "its counts depend on its parameters",
        t"Fit all the rows again with {_EM} and this network as its start, or the new rows with a "
        t"BDe prior from this network.",
    ),
    Restriction(
        Feature.EXPECTED_STATISTICS,
        Feature.SCORE,
        DataError,
        "its counts are expected, not observed",
        "Use network.log_likelihood(data).sum(), or MeanField's report.trace[-1].",
    ),
    Restriction(
        Feature.ARRAY_OPTION,
        Feature.PARTITIONED,
        DataError,
        "it cannot be matched to the partitions' rows",
        "Add the values to the frame, and pass that column's name.",
    ),
    Restriction(
        Feature.PARTITIONED,
        Feature.QUERY,
        DataError,
        "the results would be collected on one machine",
        "Pass one partition at a time, or the files.",
    ),
    Restriction(
        Feature.GLM,
        Feature.GROUPED_STATISTICS,
        StructureError,
        _NOT_SUFFICIENT,
        t"Pass {Hint('group_by')} to fit.",
    ),
    Restriction(
        Feature.SEPARATE_FITS,
        Feature.ADD,
        DataError,
        "those fits have no statistics that add",
        "Fit all the rows in one call.",
    ),
    Restriction(
        Feature.SEPARATE_FITS,
        Feature.PARTITIONED,
        DataError,
        "the rows are divided in the memory of one machine",
        "Pass the files, or a local frame.",
    ),
    Restriction(
        Feature.SEARCH_VALIDATION,
        Feature.PARTITIONED,
        DataError,
        "the rows are divided in the memory of one machine",
        "Pass the files, or a local frame.",
    ),
)


def require_supported(used: UsedFeatures, *contexts: Feature) -> None:
    """Raise the first restriction between any two of the `used` features and the `contexts`."""
    features = {**dict.fromkeys(contexts, ()), **used}
    for restriction in RESTRICTIONS:
        if restriction.feature in features and restriction.context in features:
            raise _create_error(restriction, features)


def create_restriction_error(
    feature: Feature, context: Feature, nodes: Collection[object]
) -> FastbnException:
    """Return the error for `nodes`, which are known to combine `feature` with `context`."""
    [restriction] = [x for x in RESTRICTIONS if (x.feature, x.context) == (feature, context)]
    return _create_error(restriction, {feature: nodes, context: ()})


def _create_error(restriction: Restriction, features: UsedFeatures) -> FastbnException:
    def describe_feature(feature: Feature) -> str:
        names = features[feature]
        return f"{feature} ({format_values(names)})" if names else feature

    feature, context, error_type, reason, remedy = restriction
    return error_type(
        t"Cannot combine {describe_feature(feature)} with {describe_feature(context)}: "
        t"{reason}. {remedy}"
    )
