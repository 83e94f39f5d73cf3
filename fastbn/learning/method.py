"""The protocol of the fit methods that take more than the one pass of `summarize`."""

from abc import ABC, abstractmethod

from fastbn.execution.dataset import Dataset
from fastbn.model.parameters import Parameters
from fastbn.model.structure import Structure
from fastbn.nodes.protocol import EstimateOptions


class FitMethod(ABC):
    """A value for `fit(method=...)`."""

    @abstractmethod
    def fit(
        self, structure: Structure, dataset: Dataset, options: EstimateOptions, /
    ) -> Parameters:
        """Fit `structure` to `dataset`, which has `structure.scan_schema` and the scan options."""
