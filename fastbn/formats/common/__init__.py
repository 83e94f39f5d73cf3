"""The parsing and serialization that the text formats share."""
