"""The node types, each with its priors, posterior and distribution."""
