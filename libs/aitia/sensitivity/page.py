"""A report as one HTML file that needs nothing else."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files

from aitia.sensitivity import drawing, sections
from aitia.sensitivity.briefs import Brief
from aitia.sensitivity.curves import Curve
from aitia.sensitivity.report import Report, Request
from aitia.sensitivity.sections import Section
from aitia.sensitivity.variation import Bar
from aitia.sensitivity.wording import figure, percent


def page(report: Report, request: Request, source: str) -> str:
    """`source` names the model."""
    title, count = str(report.hypothesis), len(report.findings)
    evidence = drawing.evidence_bars(report.findings[: request.count])
    charts = _charts(evidence, report.tornado or (), report.posterior, report.curves or ())
    note = f"{source} · {count} finding{'s' * (count != 1)} · exact inference"
    parts = [_section(s, charts.get(s.title), request.count) for s in sections.sections(report, request)]
    return _document(title, _article(title, note, f"<dl>{_tiles(report)}</dl>", report.sentences, parts))


def briefs_page(briefs: Sequence[Brief]) -> str:
    """An incident or a case, as each of some domains explains it."""
    return _document(briefs[0].id, "\n".join(map(_brief, briefs)))


def _brief(brief: Brief) -> str:
    weights = [(w.finding, w.bits, w.alone_bits) for w in (*brief.supporting, *brief.opposing)]
    evidence = drawing.weight_bars(weights) if weights else ""
    charts = _charts(evidence, brief.tornado, brief.probability, brief.curves)
    parts = [f"<section><h2>{escape(title)}</h2>{chart}</section>" for title, chart in charts.items()]
    note = f"{brief.id} · revision {brief.revision} · the evidence of {brief.domain} · {brief.method}"
    return _article(brief.cause, note, "", brief.sentences, parts)


def _article(title: str, note: str, tiles: str, sentences: Sequence[str], parts: Sequence[str]) -> str:
    items, body = "".join(f"<li>{escape(sentence)}</li>" for sentence in sentences), "\n".join(parts)
    heading = f'<p class="note">{escape(note)}</p>\n<h1>{escape(title)}</h1>'
    return f"<header>\n{heading}\n{tiles}\n<ul>{items}</ul>\n</header>\n{body}"


def _document(title: str, body: str) -> str:
    style = files("aitia.sensitivity").joinpath("page.css").read_text("utf-8")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(title)} · Aitia</title>
<style>{style}</style>
</head>
<body>
<main>
{body}
</main>
</body>
</html>
"""


def _tiles(report: Report) -> str:
    summary = report.summary
    tiles = [("Probability", percent(summary.posterior), f"{percent(summary.prior)} with no findings", False)]
    if firm := summary.robustness:
        span = f"{percent(firm.lowest)} to {percent(firm.highest)}"
        tiles.append(("Ranking", "Robust" if firm.robust else "Fragile", span, not firm.robust))
    if test := summary.next_test:
        cost = "" if test.cost is None else f", cost {test.cost:g}"
        tiles.append(("Test next", test.variable, f"{figure(test.summed_bits)} bits{cost}", False))
    odd = summary.surprise
    tiles.append(
        (
            "Findings",
            "Surprising" if odd.surprising else "Plausible",
            f"conflict {odd.conflict_bits:+.2f} bits",
            odd.surprising,
        )
    )
    return "".join(
        f'<div class="{"warning" if warns else "tile"}"><dt>{name}</dt><dd>{escape(value)}</dd>'
        f'<dd class="note">{escape(detail)}</dd></div>'
        for name, value, detail, warns in tiles
    )


def _charts(evidence: str, bars: Sequence[Bar], posterior: float, curves: Sequence[Curve]) -> dict[str, str]:
    """By the title of their sections."""
    charts = {sections.EVIDENCE: f'<div class="wide">{evidence}</div>'} if evidence else {}
    if bars:
        charts[sections.PARAMETERS] = f'<div class="wide">{drawing.tornado(bars, posterior)}</div>'
    if curves:
        key = '<p class="note">The dot is the present value. In a shaded stretch, another answer leads.</p>'
        charts[sections.FUNCTIONS] = f'<div class="curves">{"".join(map(drawing.curve, curves))}</div>{key}'
    return charts


def _section(section: Section, chart: str | None, count: int) -> str:
    """Under a chart the table is folded away; elsewhere its first `count` rows show."""
    rows = section.rows
    content = chart or _table(section, rows[:count])
    if chart or len(rows) > count:
        label = "The numbers" if chart else f"All {len(rows):,} rows"
        content += f"<details><summary>{label}</summary>{_table(section, rows)}</details>"
    heading = f'<h2>{escape(section.title)}</h2><p class="note">{escape(section.note)}</p>'
    return f"<section>{heading}{content}</section>"


def _table(section: Section, rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    looks = [' class="number"' * (column in section.numeric) for column in range(len(section.header))]

    def line(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(looks, cells, strict=True)
        return f"<tr>{''.join(f'<{tag}{look}>{escape(cell)}</{tag}>' for look, cell in pairs)}</tr>"

    head, body = line("th", section.names), "".join(line("td", row) for row in rows)
    return f'<div class="wide"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'
