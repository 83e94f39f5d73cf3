"""The style of all plots. matplotlib is optional, and is imported on first use."""

from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from fastbn.data.control_characters import escape_control_characters
from fastbn.data.intervals import abbreviate_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK = "#1f2933"
MUTED = "#66727f"
TRACK = "#eef1f4"
BLUE, PALE_BLUE = "#2f6fb0", "#dbe9f7"
ORANGE, PALE_ORANGE = "#c2691c", "#fbe8d3"

FONT_SIZE = 9
CHARACTER_INCHES = 0.075
ROW_INCHES = 0.26
MAX_LABEL_LENGTH = 28


def import_optional_module(module: str, extra: str = "plot") -> ModuleType:
    """Import `module`, or raise an error that names the `extra` that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        message = f"This needs {module.partition('.')[0]}: pip install 'fastbn[{extra}]'."
        raise ModuleNotFoundError(message, name=module) from error


def get_or_create_axes(ax: Axes | None, width: float, height: float) -> Axes:
    """Return `ax` or, if it is None, the axes of a new figure of this size in inches."""
    if ax is not None:
        return ax
    pyplot = import_optional_module("matplotlib.pyplot")
    axes: Axes = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    return axes


def truncate_label(label: object, limit: int = MAX_LABEL_LENGTH) -> str:
    """Return `label` on one line. The middle is elided, as long labels often differ at the end."""
    text = escape_control_characters(abbreviate_label(label))
    half = (limit - 1) // 2
    return text if len(text) <= limit else f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}"


def get_text_style(fontsize: float = FONT_SIZE, color: str = INK) -> dict[str, Any]:
    """Return properties of matplotlib text, under which dollar signs are not interpreted."""
    return {"fontsize": fontsize, "color": color, "parse_math": False, "usetex": False}


def label_rows(ax: Axes, labels: Sequence[str]) -> None:
    """Label each row, with row 0 at the top, and hide all spines but the bottom one."""
    ax.set_yticks(range(len(labels)), labels, **get_text_style())
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.tick_params(axis="x", labelsize=FONT_SIZE - 1, colors=MUTED)
    ax.spines[["left", "top", "right"]].set_visible(False)
    ax.spines["bottom"].set_color(MUTED)


def estimate_text_inches(texts: Sequence[str]) -> float:
    return CHARACTER_INCHES * max(map(len, texts), default=0)
