"""Auditory features that gmm, svm and the papers share."""
