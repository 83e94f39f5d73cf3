"""The tokenizer of BIF and NET.

A regular expression finds only the comments and strings. The text between them, which is nearly all
of a large file, is split by `str` methods, and a token's line is computed only for an error.
"""

import re
from collections.abc import Iterator, Sequence

from fastbn.formats.common.reading import NetworkBuilder, ParseError, quote_excerpt

_STRING = r'"(?:[^"\\]++|\\.)*+(?:"|(?P<open>))'
_ESCAPE = re.compile(r'\\(["\\nt])')
_ESCAPED = {"n": "\n", "t": "\t"}


class TokenStream:
    """Words, punctuation, and strings with their quotes. `position` indexes the next token."""

    def __init__(
        self, data: bytearray, builder: NetworkBuilder, punctuation: str, comment: str
    ) -> None:
        """In the pattern `comment`, the group `unclosed` matches an unterminated comment."""
        # Only names and states have to be UTF-8: descriptions and comments are never used.
        text = data.decode("utf-8-sig", "surrogateescape")
        self._text = text.replace("\r\n", "\n").replace("\r", "\n")
        self.punctuation = frozenset(punctuation)
        self._special = re.compile(f"{_STRING}|{comment}", re.DOTALL)
        self.items: list[str] = []
        for _, segment, is_string in self._iter_segments():
            self.items += [segment] if is_string else self._split_tokens(segment)
        self.position = 0
        self.builder = builder
        builder.get_line = self._get_token_line  # Until here, a position is a line number.

    def peek_token(self) -> str:
        """Return the next token, or "" at the end of the file."""
        return self.items[self.position] if self.position < len(self.items) else ""

    def accept_token(self, token: str) -> bool:
        is_match = self.peek_token() == token
        self.position += is_match
        return is_match

    def expect_token(self, token: str) -> None:
        if not self.accept_token(token):
            raise self.build_syntax_error(repr(token))

    def read_name(self, description: str) -> str:
        """Consume a word or a string, and return its text."""
        token = self.peek_token()
        if not token or token in self.punctuation:
            raise self.build_syntax_error(description)
        self.position += 1
        return _unquote_token(token)

    def read_until(self, symbol: str) -> list[str]:
        """Consume the tokens through the next `symbol`, and return those before it."""
        start = self.position
        try:
            self.position = self.items.index(symbol, start) + 1
        except ValueError:
            raise ParseError(start, f"The file ends before the {symbol!r} is found.") from None
        return self.items[start : self.position - 1]

    def parse_names(
        self, position: int, tokens: Sequence[str], description: str, separators: str = ""
    ) -> list[str]:
        """Return the text of `tokens`, which must be words, strings or `separators`."""
        if not self.punctuation.isdisjoint(tokens):
            for offset, token in enumerate(tokens):
                if token in self.punctuation and token not in separators:
                    raise ParseError(
                        position + offset, f"Expected {description}, but found {token!r}."
                    )
        return [_unquote_token(token) for token in tokens if token not in self.punctuation]

    def build_syntax_error(self, expected: str) -> ParseError:
        actual = quote_excerpt(self.peek_token()) if self.peek_token() else "the end of the file"
        return ParseError(self.position, f"Expected {expected}, but found {actual}.")

    def _iter_segments(self) -> Iterator[tuple[int, str, bool]]:
        """Yield each segment outside comments as (offset, text, whether it is a string)."""
        text, start = self._text, 0
        for match in self._special.finditer(text):
            yield start, text[start : match.start()], False
            is_string = text[match.start()] == '"'
            if match.lastgroup:
                line = self._get_offset_line(match.start())
                description = "string" if is_string else "comment"
                raise ParseError(line, f"This {description} is unterminated.")
            if is_string:
                yield match.start(), match[0], True
            start = match.end()
        yield start, text[start:], False

    def _split_tokens(self, text: str) -> list[str]:
        for symbol in self.punctuation:
            text = text.replace(symbol, f" {symbol} ")
        return text.split()

    def _get_token_line(self, remaining_count: int) -> int:
        for start, segment, is_string in self._iter_segments():
            for offset, line in enumerate([segment] if is_string else segment.split("\n")):
                remaining_count -= 1 if is_string else len(self._split_tokens(line))
                if remaining_count < 0:
                    return self._get_offset_line(start) + offset
        return self._get_offset_line(len(self._text.rstrip()))

    def _get_offset_line(self, offset: int) -> int:
        return self._text.count("\n", 0, offset) + 1


def _unquote_token(token: str) -> str:
    if token[0] != '"':
        return token
    return _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), token[1:-1])
