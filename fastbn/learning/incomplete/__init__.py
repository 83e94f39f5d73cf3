"""Fits to rows with missing values or hidden nodes. See docs/missing-data.md.

Each module imports only those before it:

preprocessing      the two first passes: complete families; then incomplete rows and a sample
e_step             one set of parameters as the engine reads it, and its E step
base_problem       the nodes to iterate on
problem            the E step of independent rows
sequence_problem   the E step of sequences
iteration          the iteration loop, its extrapolation and its convergence test
latent             nodes with few labelled rows: detection, clustering and state alignment
start              initial parameters: seeded, or from `start=`
search             short runs on the sample, which select a start
sequence_start     initial parameters and their search, for sequences
method             the base class of all the methods
coordinate_ascent  the restarts of em and mean_field, which each provide an M step
"""
