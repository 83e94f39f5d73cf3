"""Escaping of names and labels for terminals and line-based formats."""


def escape_control_characters(text: str) -> str:
    """Return `text` on one line, with every unprintable character as a backslash escape."""
    return text if text.isprintable() else repr(text)[1:-1]
