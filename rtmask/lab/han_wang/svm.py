"""An exact Gaussian-kernel SVM: libsvm fits it, and the live kernel evaluates it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.estimators.svm.gaussian_kernel import UNITS, kernel_sums, landmark_table
from rtmask.kernels.jit import python_entry
from rtmask.kernels.memory import array_type, floats_at, round_up, skip
from rtmask.lab.grids import Array
from rtmask.lab.scores import score_mask
from rtmask.lab.training.thresholds import best_threshold, is_mixed

FOLDS = 5
COSTS = (0.5, 2.0, 8.0, 32.0)
WIDTHS = (1 / 16, 1 / 4, 1.0)  # g in exp(-g |x - y|^2), times the number of standardised features.

Labels = NDArray[np.bool_]


def _decide(blocks: Any, table: Any, coefficients: Any, values: Any) -> None:
    dimensions = blocks.shape[1]
    for i in range(len(blocks)):
        features, out = skip(blocks, i * dimensions * UNITS), skip(values, i * UNITS)
        kernel_sums(features, dimensions, floats_at(table), len(table), floats_at(coefficients), True, out)


@dataclass(frozen=True, eq=False)
class Svm:
    centre: Array
    scale: Array  # Standardises the features and holds the kernel's width.
    support_vectors: Array  # Centred and scaled.
    coefficients: Array
    bias: float

    def __post_init__(self) -> None:
        """The kernel takes these shapes on trust."""
        row = np.shape(self.centre)
        shapes = len(row), np.shape(self.scale), np.shape(self.support_vectors), np.ndim(self.bias)
        if shapes != (1, row, (np.size(self.coefficients), *row), 0) or np.ndim(self.coefficients) != 1:
            raise ValueError("an SVM needs a centre, a scale and support vectors of one length")

    def decide(self, features: Array) -> Array:
        """f(x) = sum_i a_i exp(-g |x - x_i|^2) + b, for each row. The SVM's own decision is f(x) > 0."""
        count, dimensions = features.shape
        if dimensions != len(self.centre):
            raise ValueError(f"this SVM takes {len(self.centre)} features, not {dimensions}")
        scaled = np.zeros((round_up(count, UNITS), dimensions), np.float32)
        scaled[:count] = (features - self.centre) * self.scale
        table, values = landmark_table(self.support_vectors), np.empty(len(scaled), np.float32)
        coefficients = np.pad(self.coefficients.astype(np.float32), (0, len(table) - len(self.coefficients)))
        python_entry(_decide, array_type("f4", 3), array_type("f4", 2), array_type("f4"), array_type("f4"))(
            scaled.reshape(-1, UNITS, dimensions).mT.copy(), table, coefficients, values
        )
        return values[:count] + np.float32(self.bias)


def _standardiser(features: Array, width: float) -> tuple[Array, Array]:
    spread = features.std(axis=0)
    spread[spread == 0] = 1
    return features.mean(axis=0), np.float32(np.sqrt(width / features.shape[1])) / spread


def fit_svm(features: Array, labels: Labels, cost: float, width: float) -> Svm:
    """With only one class among the labels, the result always gives that class."""
    from sklearn.svm import SVC

    centre, scale = _standardiser(features, width)
    scaled = (features - centre) * scale
    if not is_mixed(labels):
        return Svm(centre, scale, scaled[:0], np.zeros(0, np.float32), 1.0 if labels.any() else -1.0)
    fitted = SVC(C=cost, gamma=1.0, tol=0.01, cache_size=500).fit(scaled, labels)
    return Svm(
        centre, scale, scaled[fitted.support_], fitted.dual_coef_[0].astype(np.float32), fitted.intercept_[0]
    )


def cross_validate(features: Array, labels: Labels, sentences: NDArray[np.integer]) -> tuple[float, float]:
    """The cost and width with the best HIT-FA over five folds, which share no sentence."""
    from sklearn.metrics.pairwise import rbf_kernel
    from sklearn.svm import SVC

    folds = [sentences % FOLDS == fold for fold in np.unique(sentences % FOLDS)]
    if not all(is_mixed(labels[~held]) for held in folds):
        return COSTS[1], WIDTHS[1]  # There is too little of one class to tell the settings apart.
    merits = {}
    for width in WIDTHS:
        centre, scale = _standardiser(features, width)
        gram = rbf_kernel((features - centre) * scale, gamma=1.0).astype(float)
        values = np.empty((len(COSTS), len(labels)))
        for held in folds:
            within, across = gram[np.ix_(~held, ~held)], gram[np.ix_(held, ~held)]
            for row, cost in zip(values, COSTS, strict=True):
                row[held] = (
                    SVC(C=cost, kernel="precomputed", tol=0.01)
                    .fit(within, labels[~held])
                    .decision_function(across)
                )
        for row, cost in zip(values, COSTS, strict=True):
            merits[cost, width] = score_mask(row > best_threshold(row, labels), labels).hit_minus_fa
    return max(merits, key=merits.__getitem__)
