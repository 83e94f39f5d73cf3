"""The only upward import: values reach the display package through `get_renderer`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastbn.display.renderer import Renderer


def get_renderer() -> type[Renderer]:
    """Return the functions behind `repr`, `_repr_html_`, `to_frame` and `plot`."""
    from fastbn.display.renderer import Renderer

    return Renderer
