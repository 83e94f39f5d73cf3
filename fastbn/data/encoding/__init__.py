"""Encoding of a block's columns as codes and floats, with every validation error."""
