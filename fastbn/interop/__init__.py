"""Conversion to and from pgmpy and pyAgrum, which are imported only when used."""
