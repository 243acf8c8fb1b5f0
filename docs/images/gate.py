"""Draw gate.svg: a simulated suite as it was measured, and as the change detector sees it."""

from pathlib import Path

import numpy as np

from stepwatch.analysis.changes.find import find
from stepwatch.analysis.changes.traces import Trace
from stepwatch.analysis.gate.rises import rises_in

NIGHTS, CASES, HIT, BEGIN, REVERT = 50, 8, 5, 34, 43
OFFSETS = np.array([-0.016, 0.0, 0.018])
COLOURS = ("#0072b2", "#8a8a8a", "#d55e00")


def x(night):
    return 60 + 14 * night


def y(cost, top):
    return top + 115 - 1900 * cost


def text(left, top, words, style=""):
    return f'<text x="{left}" y="{top:.0f}" {style}>{words}</text>'


def panel(top, title, costs, hosts):
    yield text(20, top, title, 'font-weight="bold"')
    for cost in (-0.02, 0, 0.02, 0.04):
        yield f'<path d="M{x(-0.5)} {y(cost, top):.0f}H{x(NIGHTS)}" stroke="#e4e4e4"/>'
        yield text(46, y(cost, top) + 4, f"{cost:+.0%}", 'text-anchor="end"')
    for (night, case), cost in np.ndenumerate(costs):
        colour = COLOURS[hosts[night, case]]
        yield f'<circle cx="{x(night)}" cy="{y(cost, top):.0f}" r="2.3" fill="{colour}"/>'


def main():
    rng = np.random.default_rng(0)
    hosts = rng.integers(len(OFFSETS), size=(NIGHTS, CASES))
    costs = OFFSETS[hosts] + rng.normal(0, 0.002, (NIGHTS, 1)) + rng.normal(0, 0.003, hosts.shape)
    costs[BEGIN:REVERT, :HIT] += 0.02
    costs[15, 0] += 0.04
    times = np.arange(NIGHTS) * 86400.0
    traces = [Trace(times, costs[:, i], 0.005, 0.015, hosts=[*map(str, hosts[:, i])]) for i in range(CASES)]
    found = find(traces)
    learned = np.array([found.offsets[str(host)] for host in range(len(OFFSETS))])
    rises = [rise for series in found.series for rise in rises_in(series, 0.005)]
    opened, closed = min(rise.shift.noticed for rise in rises), max(rise.closed for rise in rises)
    width = x(closed) - x(opened)
    parts = [
        '<rect width="780" height="450" fill="white"/>',
        f'<rect x="{x(opened) - 7}" y="255" width="{width}" height="140" fill="#fde7c8"/>',
        *panel(24, "Step times of eight cases. A colour is a host.", costs, hosts),
        *panel(
            240,
            "The same runs, less each host's learned offset",
            costs - learned[hosts] + learned.mean(),
            hosts,
        ),
        text(x(15) + 8, y(0.04, 240) - 6, "a stray run: no alarm"),
        text(x(opened) - 3, 270, f"incident: {len(rises)} cases"),
        *(text(x(night), 420, night, 'text-anchor="middle"') for night in range(0, NIGHTS, 10)),
        text(x(NIGHTS / 2), 438, "night", 'text-anchor="middle"'),
    ]
    head = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 450" font-family="sans-serif" font-size="13">'
    Path(__file__).with_suffix(".svg").write_text("\n".join([head, *parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
