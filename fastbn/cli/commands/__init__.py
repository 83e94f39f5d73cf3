"""To add `fastbn NAME`, write NAME.py here with a click command called `command`.

A command raises its errors: `program` converts each to one line and an exit status.
"""
