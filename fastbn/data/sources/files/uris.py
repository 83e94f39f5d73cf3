"""URIs, whose credentials must not reach a message or a saved file."""

import re

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+://"
# An unescaped password may contain any character. Digits after the colon are a port.
_USER_INFO = r"[^/?#:]*:(?![0-9]+/)(?:[^?]*@(?=[^?@]*/)|.*@)|[^/?#]*@"
_URI = re.compile(rf"({_SCHEME})(?:{_USER_INFO})?([^?#]*).*", re.DOTALL)
_URI_IN_TEXT = re.compile(rf"{_SCHEME}\S+")


def is_uri(path: str) -> bool:
    return re.match(_SCHEME, path) is not None


def redact_uri(path: str) -> str:
    """Return `path` without the user information, query and fragment of any URI in it.

    >>> redact_uri("s3://key:se/cret@bucket/rows.csv?token=abc")
    's3://bucket/rows.csv'
    """
    return _URI.sub(r"\1\2", path)


def redact_message(message: str) -> str:
    """Apply `redact_uri` to each URI in a message."""
    return _URI_IN_TEXT.sub(lambda match: redact_uri(match[0]), message)
