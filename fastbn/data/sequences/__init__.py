"""The sequence ids and times of rows, and their sort order."""
