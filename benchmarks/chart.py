"""A bar chart as SVG: each median, with its range."""

from collections.abc import Collection
from html import escape

from benchmarks.figures import Figure, Figures, rounded

_WIDTH, _LABELS, _BARS, _ROW, _TOP = 760, 210, 470, 32, 44


def bars(figures: Figures, figure: Figure, stressed: Collection[str]) -> str:
    names = figures.highest_first(figure)
    scale = _BARS / max(max(figures.values(name, figure)) for name in names)
    height, title = _TOP + _ROW * len(names) + 8, f"{figure}: median and range"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" role="img" '
        f'width="{_WIDTH}" font-family="sans-serif" font-size="14"><title>{title}</title>',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{_LABELS}" y="26" font-weight="bold">{title}</text>',
    ]
    for row, name in enumerate(names):
        median, values = figures.median(name, figure), figures.values(name, figure)
        y, width = _TOP + row * _ROW, median * scale
        least, most = (_LABELS + each * scale for each in (min(values), max(values)))
        colour = "#1f6feb" if name in stressed else "#aab2bb"
        parts += [
            f'<text x="{_LABELS - 10}" y="{y + 16}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{_LABELS}" y="{y}" width="{width:.1f}" height="22" fill="{colour}"/>',
            f'<path d="M{least:.1f} {y + 11}H{most:.1f}" stroke="black" stroke-width="2"/>',
            f'<text x="{most + 8:.1f}" y="{y + 16}">{rounded(median)}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
