"""Bars of traces per CPU-second, one panel for each size of trace, as SVG."""

_LABEL_WIDTH, _PANEL_WIDTH, _MAX_BAR_WIDTH, _ROW_HEIGHT, _TOP_MARGIN = 250, 230, 160, 26, 58


def render_chart(rates, highlighted):
    """`rates[size][contender]` is in traces per CPU-second."""
    contenders = list(next(iter(rates.values())))
    width, height = _LABEL_WIDTH + _PANEL_WIDTH * len(rates), _TOP_MARGIN + _ROW_HEIGHT * len(contenders) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        'font-family="system-ui, sans-serif" font-size="13" fill="#1f2937">',
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
        '<text x="12" y="22" font-weight="600">Traces per CPU-second through the gates (more is better)</text>',
    ]
    for row, name in enumerate(contenders):
        parts.append(
            f'<text x="{_LABEL_WIDTH - 10}" y="{_TOP_MARGIN + row * _ROW_HEIGHT + 14}" text-anchor="end">{name}</text>'
        )
    for panel, (size, by_contender) in enumerate(rates.items()):
        left = _LABEL_WIDTH + panel * _PANEL_WIDTH
        parts.append(f'<text x="{left}" y="{_TOP_MARGIN - 10}" font-weight="600">{size} traces</text>')
        for row, (name, rate) in enumerate(by_contender.items()):
            top, length = _TOP_MARGIN + row * _ROW_HEIGHT, round(_MAX_BAR_WIDTH * rate / max(by_contender.values()))
            colour = "#2563eb" if name == highlighted else "#9ca3af"
            parts.append(f'<rect x="{left}" y="{top}" width="{length}" height="18" fill="{colour}"/>')
            parts.append(f'<text x="{left + length + 6}" y="{top + 14}">{round(rate, -2):,.0f}</text>')
    return "\n".join([*parts, "</svg>", ""])
