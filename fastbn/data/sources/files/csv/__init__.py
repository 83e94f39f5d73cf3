"""The stages of reading a CSV file.

`header` finds the layout in a sample of fixed size, `chunks` splits the rest between rows, and
`parsing` converts each chunk. What depends on the values is determined once per file, in `dialect`.
"""
