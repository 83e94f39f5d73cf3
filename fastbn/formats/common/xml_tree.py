"""XML for XMLBIF and XDSL: parsing with line numbers, and serialization."""

import re
from collections.abc import Callable, Iterable
from itertools import count
from xml.etree import ElementTree
from xml.parsers import expat

from fastbn.formats.common.reading import ParseError, quote_excerpt

TEXT = re.compile("[\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]*")
"""The characters that XML allows."""
WHITESPACE = " \t\r\n"
INDENTED_DECLARATION = re.compile(rb"(?:\xef\xbb\xbf)?([ \t\r\n]++)(<\?xml\s[^>]*+>)")
MAX_DECLARED_ATTRIBUTES = 64
"""In a DOCTYPE. Each default is applied to every element, which multiplies the work."""


class Element(ElementTree.Element):
    """Its tag and the names of its attributes are in lower case, without a prefix."""

    line = 0

    def get_children(self, tag: str | None = None) -> list[Element]:
        return [x for x in self if isinstance(x, Element) and tag in (x.tag, None)]

    def get_only_child(self, tag: str) -> Element:
        matches = self.get_children(tag)
        if len(matches) != 1:
            message = f"<{self.tag}> needs one <{tag}>, but has {len(matches)}."
            raise ParseError(matches[1].line if matches else self.line, message)
        return matches[0]

    def get_text(self) -> str:
        """Return the text, trimmed unless the element has xml:space="preserve"."""
        if len(self):
            raise ParseError(self.line, f"<{self.tag}> must contain only text.")
        text = self.text or ""
        return text if self.get("space") == "preserve" else text.strip(WHITESPACE)


def parse_xml(
    data: bytearray, root_tag: str, handle_comment: Callable[[str], None] | None = None
) -> Element:
    """Return the root element, which must be a `root_tag`. The tree has no comments."""
    parser = expat.ParserCreate()
    tree = ElementTree.TreeBuilder(element_factory=Element)

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        element = tree.start(
            _normalize_name(tag), {_normalize_name(key): x for key, x in attributes.items()}
        )
        assert isinstance(element, Element)
        element.line = parser.CurrentLineNumber

    def reject_entity(entity: str, *_: object) -> None:
        message = (
            f"The file has the entity {quote_excerpt(entity)}, and fastbn never expands entities."
        )
        raise ParseError(parser.CurrentLineNumber, message)

    def count_declared_attribute(*_: object) -> None:
        if next(attribute_counter) > MAX_DECLARED_ATTRIBUTES:
            message = f"The DOCTYPE declares more than {MAX_DECLARED_ATTRIBUTES} attributes."
            raise ParseError(parser.CurrentLineNumber, f"{message} Remove the DOCTYPE.")

    attribute_counter = count(1)
    parser.AttlistDeclHandler = count_declared_attribute
    parser.buffer_text = True
    parser.StartElementHandler = start_element
    parser.CharacterDataHandler = tree.data
    parser.CommentHandler = handle_comment
    parser.EndElementHandler = lambda tag: tree.end(_normalize_name(tag))
    parser.EntityDeclHandler = parser.SkippedEntityHandler = reject_entity
    if match := INDENTED_DECLARATION.match(data):
        # The declaration must be first. The whitespace moves after it, to keep the line numbers.
        data[: match.end()] = match[2] + match[1]
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        message = f"The XML cannot be parsed: {expat.ErrorString(error.code)}."
        if data.startswith(b"<?XML"):
            message += " XMLBIF 0.2 starts like this; fastbn reads version 0.3."
        raise ParseError(error.lineno, message) from None
    except (LookupError, ValueError) as error:
        raise ParseError(1, f"The file's encoding cannot be read: {error}.") from None
    root = tree.close()
    assert isinstance(root, Element)
    if root.tag != root_tag:
        raise ParseError(
            root.line, f"The root element is {quote_excerpt(root.tag)}, not {root_tag!r}."
        )
    return root


def add_text(parent: ElementTree.Element, tag: str, text: str) -> None:
    attributes = {} if text == text.strip(WHITESPACE) else {"xml:space": "preserve"}
    ElementTree.SubElement(parent, tag, attributes).text = text


def format_xml(root: ElementTree.Element, comments: Iterable[str] = ()) -> list[str]:
    ElementTree.indent(root, "\t")
    # A parser would turn a bare carriage return into a line feed.
    text = ElementTree.tostring(root, "unicode").replace("\r", "&#13;")
    return ['<?xml version="1.0" encoding="UTF-8"?>', *(f"<!--{x}-->" for x in comments), text]


def _normalize_name(name: str) -> str:
    return name.rpartition(":")[2].lower()
