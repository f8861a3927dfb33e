"""Draws each job's speed, as a multiple of its best peer's, in SVG."""

import math

LEFT, WIDTH, TOP, PITCH = 170, 480, 34, 24
TICKS = [0.5, 1, 2, 4, 8, 16, 32]


def _x(ratio: float) -> float:
    clamped = min(max(ratio, TICKS[0]), TICKS[-1])
    return round(LEFT + WIDTH * math.log(clamped / TICKS[0], TICKS[-1] / TICKS[0]), 1)


def draw(speeds: dict[str, tuple[float, float | None]]) -> str:
    """Each job has vmesh's ratio, and that of the machine's limit if it has one."""
    bottom = TOP + PITCH * len(speeds)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 70}" '
        f'height="{bottom + 26}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="18">Times as fast as the best peer. A ring is the limit.</text>',
    ]
    for tick in TICKS:
        colour = "black" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{_x(tick)} {TOP}V{bottom}" stroke="{colour}"/>')
        parts.append(f'<text x="{_x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick}</text>')
    for row, (name, (ratio, limit)) in enumerate(speeds.items()):
        y = TOP + PITCH * row + PITCH // 2
        colour = "#2166ac" if ratio >= 1 else "#b2182b"
        parts.append(f'<text x="{LEFT - 10}" y="{y + 4}" text-anchor="end">{name}</text>')
        parts.append(f'<path d="M{_x(1)} {y}H{_x(ratio)}" stroke="{colour}" stroke-width="14"/>')
        parts.append(f'<text x="{LEFT + WIDTH + 14}" y="{y + 4}">{ratio:.3g}</text>')
        if limit:
            parts.append(f'<circle cx="{_x(limit)}" cy="{y}" r="4" fill="white" stroke="black"/>')
    return "\n".join([*parts, "</svg>\n"])
