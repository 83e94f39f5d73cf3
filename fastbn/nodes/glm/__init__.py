"""Logistic, binomial and Poisson nodes."""
