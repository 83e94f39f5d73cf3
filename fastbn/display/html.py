"""A network as HTML: tables for a notebook, or one page that needs no other file and no script."""

from collections.abc import Collection, Iterable, Mapping

from fastbn.data.labels import Name
from fastbn.display import plot_style as style
from fastbn.display.graph_layout import FONT_POINTS, NODE_HEIGHT, GraphLayout, Point, compute_layout
from fastbn.display.graph_plot import get_box_style
from fastbn.display.marginals import MarginalSummary, Posteriors, summarize_posterior
from fastbn.display.network_text import tabulate_node
from fastbn.display.report_text import tabulate_report
from fastbn.display.text import escape_html, format_count, format_html_list
from fastbn.errors import StructureError
from fastbn.learning.priors import assign_priors
from fastbn.model.parameters import Parameters

NOTEBOOK_NODES = 50
PAGE_ROWS = 2000
PAGE_STATES = 100
PAGE_MARGINAL_LINES = 16
MAX_PRIOR_LENGTH = 200
PIXELS_PER_POINT = 1.3
MIN_ZOOM = 0.6

STYLE_SHEET = f"""
body {{ font: 14px/1.45 system-ui, sans-serif; color: {style.INK}; background: white;
  max-width: 1280px; margin: 0 auto; padding: 16px 24px 48px }}
h1 {{ margin-bottom: 0 }}
h2 {{ margin-top: 32px; border-bottom: 1px solid {style.TRACK} }}
p, tfoot {{ color: {style.MUTED} }}
nav a {{ color: {style.BLUE}; margin-right: 12px }}
figure {{ margin: 0; overflow: auto; max-height: 90vh }}
svg a:hover rect {{ stroke-width: 2.5 }}
.tables {{ display: flex; flex-wrap: wrap; gap: 16px; align-items: flex-start }}
section {{ box-sizing: border-box; max-width: 100%; max-height: 480px; width: fit-content;
  overflow: auto; padding: 0 12px 8px; border: 1px solid #d5dbe1; border-radius: 6px }}
section:target {{ outline: 2px solid {style.BLUE} }}
table {{ border-collapse: collapse; width: 100%; white-space: nowrap;
  font-variant-numeric: tabular-nums }}
caption {{ padding: 8px 8px 4px }}
th, td {{ padding: 2px 8px }}
thead {{ position: sticky; top: 0; background: #f0f3f6 }}
th {{ font-weight: 600 }}
caption a {{ color: inherit }}
.evidence {{ border: 2px solid {style.INK} }}
.track {{ width: 100px; height: 12px; background: {style.TRACK} }}
.track div {{ height: 100%; background: {style.BLUE} }}
.evidence .track div {{ background: {style.INK} }}
* {{ print-color-adjust: exact }}
tfoot td {{ text-align: left }}
@media print {{ figure, section {{ max-height: none }} svg {{ min-width: 0 !important }} }}
"""


def format_page(
    parameters: Parameters,
    title: str,
    posteriors: Posteriors | str,
    observed: Collection[Name],
    note: str,
) -> str:
    """Return an HTML document. `posteriors` may be the reason that there are none.

    `note` follows the description of the marginals.
    """
    anchors = {node: f"node-{index}" for index, node in enumerate(parameters.distributions)}
    tables = "\n".join(_format_sections(parameters, *item) for item in anchors.items())
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape_html(title)}</title>
<style>{STYLE_SHEET}</style>
</head>
<body>
<h1>{escape_html(title)}</h1>
<p>{_format_summary(parameters)}</p>
<nav><a href="#graph">Graph</a><a href="#marginals">Marginals</a><a href="#tables">Tables</a>
<a href="#prior">Prior</a><a href="#report">Fit report</a></nav>
<h2 id="graph">Graph</h2>
{_format_figure(parameters, anchors)}
<h2 id="marginals">Marginals</h2>
{_format_marginals(parameters, posteriors, observed, anchors, note)}
<h2 id="tables">Tables</h2>
<div class="tables">{tables}</div>
<h2 id="prior">Prior</h2>
{_format_prior(parameters)}
<h2 id="report">Fit report</h2>
{_format_report(parameters)}
</body>
</html>
"""


def format_notebook_html(parameters: Parameters) -> str:
    distributions = list(parameters.distributions.values())
    tables = "\n".join(f"<div>{x._repr_html_()}</div>" for x in distributions[:NOTEBOOK_NODES])
    omitted_count = len(distributions) - NOTEBOOK_NODES
    note = f"<p>and {omitted_count:,} more nodes</p>" if omitted_count > 0 else ""
    return (
        f"<div><p>{_format_summary(parameters)}</p>\n"
        f'<div style="display:flex;flex-wrap:wrap;gap:1em 2em">{tables}</div>{note}</div>'
    )


def _format_sections(parameters: Parameters, node: Name, anchor: str) -> str:
    table, *initial_tables = tabulate_node(parameters, node, PAGE_ROWS, PAGE_STATES)
    initial_sections = "".join(f"<section>{x.to_html()}</section>" for x in initial_tables)
    return f'<section id="{anchor}">{table.to_html()}</section>{initial_sections}'


def _format_marginals(
    parameters: Parameters,
    posteriors: Posteriors | str,
    observed: Collection[Name],
    anchors: Mapping[Name, str],
    note: str,
) -> str:
    if isinstance(posteriors, str):
        return f"<p>{escape_html(posteriors)}</p>"
    sections = []
    for node, anchor in anchors.items():
        states, has_evidence = parameters.states.get(node, ()), node in observed
        summary = summarize_posterior(posteriors[node], states, has_evidence, PAGE_MARGINAL_LINES)
        sections.append(_format_marginal(node, anchor, summary))
    condition = "given the evidence" if observed else "without evidence"
    return (
        f"<p>The distribution of each node, {condition}. {escape_html(note)}</p>\n"
        f'<div class="tables">{"".join(sections)}</div>'
    )


def _format_marginal(node: Name, anchor: str, summary: MarginalSummary) -> str:
    rows = []
    for label, value, fraction in summary.lines:
        bar = ""
        if fraction is not None:
            bar = f'<div class="track"><div style="width:{fraction:.1%}"></div></div>'
        rows.append(
            f"<tr><td>{escape_html(label)}</td><td>{bar}</td>"
            f'<td style="text-align:right">{escape_html(value)}</td></tr>'
        )
    attribute, suffix = (' class="evidence"', " (evidence)") if summary.has_evidence else ("", "")
    return (
        f'<section{attribute}><table><caption style="text-align:left"><b><a href="#{anchor}">'
        f"{escape_html(node)}</a></b>{suffix}</caption>{''.join(rows)}</table></section>\n"
    )


def _format_prior(parameters: Parameters) -> str:
    """Return each distinct prior, with its nodes."""
    if parameters.statistics is None:
        return "<p>The parameters were given or loaded, so they have no prior.</p>"
    priors = assign_priors(parameters.structure, parameters.options.prior)
    fixed_nodes = {*parameters.statistics.structure.fixed_nodes}
    if not priors and not fixed_nodes:
        return "<p>None: the estimates are by maximum likelihood.</p>"
    descriptions = {None: "No prior (maximum likelihood)"} | {
        id(x): style.truncate_label(" ".join(repr(x).split()), MAX_PRIOR_LENGTH)
        for x in priors.values()
    }
    nodes_by_prior: dict[str, list[str]] = {}
    for node in parameters.distributions:
        group = parameters.structure.get_tied_group(node)
        key = next((id(priors[x]) for x in group if x in priors), None)
        description = "Fixed" if node in fixed_nodes and key is None else descriptions[key]
        nodes_by_prior.setdefault(description, []).append(str(node))
    lines = (
        f"{prior}: {'all nodes' if len(nodes_by_prior) == 1 else ', '.join(nodes)}"
        for prior, nodes in nodes_by_prior.items()
    )
    note = f"<p>Nodes with a prior show the posterior {parameters.options.point}.</p>"
    return (note if priors else "") + format_html_list(lines)


def _format_summary(parameters: Parameters) -> str:
    structure = parameters.structure
    distributions = [*parameters.distributions.values(), *parameters.initial.values()]
    untied = [x for x in distributions if x.node == structure.get_tied_group(x.node)[0]]
    counts = {
        "node": len(parameters.distributions),
        "edge": sum(map(len, structure.parents.values())),
        "free parameter": sum(distribution.free_parameters for distribution in untied),
    }
    return ", ".join(
        f"{format_count(count)} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items()
    )


def _format_report(parameters: Parameters) -> str:
    report = parameters.report
    if not report.distributions:
        return "<p>The parameters were given or loaded, so there is no fit to report.</p>"
    table, notes = tabulate_report(report)
    return f"<section>{table.to_html()}</section>\n{format_html_list(notes)}"


def _format_figure(parameters: Parameters, anchors: Mapping[Name, str]) -> str:
    try:
        layout = compute_layout(parameters.structure)
    except (StructureError, ModuleNotFoundError) as error:
        # The tables and the report are useful without the graph.
        return f"<p>{escape_html(error)}</p>"
    return f"<figure>{_format_svg(layout, anchors)}</figure>"


def _format_svg(layout: GraphLayout, anchors: Mapping[Name, str]) -> str:
    """Return the graph, in which each node links to its table."""
    pixels = layout.width * PIXELS_PER_POINT
    shapes = [
        f'<path d="M{_format_points(curve[:1])}C{_format_points(curve[1:])}" fill="none" '
        f'stroke="{style.MUTED}"/><polygon points="{_format_points(head)}" fill="{style.MUTED}"/>'
        for curve, head in layout.arrows
    ]
    for box in layout.boxes:
        x, y = box.center
        fill, outline, radius = get_box_style(box)
        shapes.append(
            f'<a href="#{anchors.get(box.node, "graph")}"><title>{escape_html(box.node)}</title>'
            f'<rect x="{x - box.width / 2:.1f}" y="{y - NODE_HEIGHT / 2:.1f}" rx="{radius}" '
            f'width="{box.width:.1f}" height="{NODE_HEIGHT}" fill="{fill}" stroke="{outline}"/>'
            f'<text x="{x:.1f}" y="{y:.1f}" dy=".35em">{escape_html(box.label)}</text></a>'
        )
    return (
        f'<svg viewBox="0 0 {layout.width:.1f} {layout.height:.1f}" aria-label="The graph" '
        f'style="width:100%;max-width:{pixels:.0f}px;min-width:{pixels * MIN_ZOOM:.0f}px" '
        f'font-size="{FONT_POINTS}" text-anchor="middle" fill="{style.INK}">\n'
        + "\n".join(shapes)
        + "</svg>"
    )


def _format_points(points: Iterable[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
