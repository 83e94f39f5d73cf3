"""From rows to statistics, and from statistics to parameters and scores."""
