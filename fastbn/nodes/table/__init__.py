"""Nodes with a conditional probability table."""
