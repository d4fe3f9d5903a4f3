import itertools

import numpy as np
import pytest
from sklearn.svm import SVC

from rtmask.lab.han_wang.context import apply_context, fit_context
from rtmask.lab.han_wang.kim import fit_kim
from rtmask.lab.han_wang.svm import WIDTHS, cross_validate, fit_svm
from rtmask.lab.scores import score_mask
from rtmask.lab.training.nystroem import choose_landmarks, fit_nystroem, kernel_rows
from rtmask.lab.training.thresholds import pooled_thresholds


def ring(count, seed=0, dimensions=3):
    """No straight line separates these classes."""
    features = np.random.default_rng(seed).standard_normal((count, dimensions), np.float32)
    return features, np.hypot(features[:, 0], features[:, 1]) > 1.2


def test_decision_values_are_libsvms():
    (features, labels), fresh = ring(400), ring(77, 1)[0]
    standard = (np.vstack([features, fresh]) - features.mean(0)) / features.std(0)
    expected = SVC(C=8, gamma=1 / 3).fit(standard[:400], labels).decision_function(standard[400:])
    units = np.array([1e-3, 1, 500], np.float32)
    assert fit_svm(features * units + 1, labels, 8, 1).decide(fresh * units + 1) == pytest.approx(
        expected, abs=0.06
    )


@pytest.mark.parametrize("label", [False, True])
def test_a_channel_with_one_class_is_constant(label):
    features, labels = ring(200)[0], np.full(200, label)
    assert ((fit_svm(features, labels, 2, 1).decide(features) > 0) == label).all()
    assert ((fit_kim(features, labels, features[:, 0]).decide(features) > 0) == label).all()


def test_cross_validation_takes_a_narrow_kernel_for_a_fine_pattern():
    features = ring(500, dimensions=2)[0]
    labels = np.sin(2.5 * features[:, 0]) * np.sin(2.5 * features[:, 1]) > 0
    assert cross_validate(features, labels, np.arange(500) // 20)[1] == max(WIDTHS)


def test_kims_classifier_gives_the_true_log_odds():
    rng = np.random.default_rng(0)
    labels = rng.random(12000) < 0.25
    features = (rng.standard_normal((12000, 2)) + np.outer(labels, [1.5, 0])).astype(np.float32)
    classifier, x = fit_kim(features, labels, rng.random(12000)), np.linspace(0, 1.5, 7, dtype=np.float32)
    assert set(classifier.subclasses) == {0, 1, 2, 3}
    assert classifier.decide(np.c_[x, 0 * x]) == pytest.approx(1.5 * x - 1.125 + np.log(1 / 3), abs=0.4)


@pytest.mark.parametrize("seed", range(3))
def test_no_thresholds_beat_the_pooled_ones(seed):
    rng = np.random.default_rng(seed)
    labels = rng.random((12, 3)) < [0.1, 0.5, 0.9]
    values = (labels + rng.standard_normal((12, 3))).round(1)
    every = itertools.product(*np.vstack([values, np.full(3, -9)]).T)
    best = max(score_mask(values > thresholds, labels).hit_minus_fa for thresholds in every)
    assert score_mask(values > pooled_thresholds(values, labels), labels).hit_minus_fa == pytest.approx(best)


def test_the_context_stage_mends_isolated_errors():
    rng = np.random.default_rng(0)
    labels = np.kron(rng.random((2, 80, 4)) < 0.4, np.ones((8, 8))).astype(bool)
    values = (2 * labels - 1 + 1.5 * rng.standard_normal(labels.shape)).astype(np.float32)
    mended = apply_context(fit_context([values[0]], labels[0]), values[1]) > 0.4
    assert score_mask(mended, labels[1]).hit_minus_fa > score_mask(values[1] > 0, labels[1]).hit_minus_fa + 25


def test_nystroems_svm_agrees_with_the_exact_one():
    (features, labels), fresh = ring(1500), 0.5 * ring(1000, 1)[0]
    landmarks = choose_landmarks(0.5 * features, 64, np.random.default_rng(0))
    values = kernel_rows(fresh, landmarks) @ fit_nystroem(0.5 * features, labels, np.ones(1500), landmarks)
    assert np.mean((values > 0) == SVC(C=10, gamma=1).fit(0.5 * features, labels).predict(fresh)) > 0.97


def test_a_units_worth_counts_like_copies_of_it():
    (features, labels), copies = ring(300), np.arange(300) % 3 + 1
    weighted = fit_nystroem(features, labels, copies, features[:20])
    repeated = fit_nystroem(features.repeat(copies, 0), labels.repeat(copies), np.ones(600), features[:20])
    assert weighted == pytest.approx(repeated, abs=1e-3)
