"""Tables of counts and moments, their algebra, and the reducer that fills them.

This layer knows sets of columns, not graphs.
"""
