// uPlot with the site's colours and a legend.
"use strict";

const pendingCharts = [];
const liveCharts = [];
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const DASHES = [[], [7, 4], [2, 3], [10, 3, 2, 3], [4, 8], [14, 4]];
// From so many seconds between ticks: the label, and the labels where the year, month or day changes.
const DATE_TICKS = [
  [365 * 86400, "{YYYY}", null, null, null, null, null, null, 1],
  [28 * 86400, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [86400, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
  [0, "{HH}:{mm}:{ss}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
];

/** The nth line of a chart. Lines differ in their dashes as well as in colour. */
function line(n, label, values, more = {}) {
  const tone = `line${n % DASHES.length}`, dash = DASHES[n % DASHES.length];
  const points = { size: 5, space: 9, fill: colour(tone) };
  const dashes = dash.map((length) => length * devicePixelRatio);
  const options = { stroke: colour(tone), width: 1.5, dash: dashes, spanGaps: true, points, ...more };
  const key = svg("svg", { viewBox: "0 0 24 4", class: "key" },
    svg("path", { d: "M0 2h24", stroke: colour(tone), "stroke-width": 2, "stroke-dasharray": dash.join(" ") }));
  return { label, values, options, key };
}

const AT_THE_FOOT = -1e30; // the value of a sign that has none

/** Points drawn as a sign, such as ✕. One that is off the scale stays at its edge, with an arrow. */
function signs(sign, tone, label, values, more = {}) {
  const ink = colour(tone);
  function show(plot, index, first, last) {
    const { ctx, bbox } = plot, inset = 7 * devicePixelRatio;
    ctx.save();
    Object.assign(ctx, { fillStyle: ink, font: `bold ${12 * devicePixelRatio}px system-ui`, textAlign: "center", textBaseline: "middle" });
    for (let i = first; i <= last; i++) {
      const x = plot.valToPos(plot.data[0][i], "x", true);
      if (values[i] == null || x < bbox.left - 1 || x > bbox.left + bbox.width + 1) continue;
      const y = plot.valToPos(values[i], "y", true), shown = Math.min(Math.max(y, bbox.top + inset), bbox.top + bbox.height - inset);
      ctx.fillText(sign, x, shown);
      if (values[i] !== AT_THE_FOOT && Math.abs(y - shown) > inset) ctx.fillText(y < shown ? "↑" : "↓", x + 1.5 * inset, shown);
    }
    ctx.restore();
    return false;
  }
  const options = { stroke: ink, paths: () => null, points: { show }, ...more };
  return { label, values, options, key: h("span", { style: { color: ink } }, sign) };
}

/** At least `least` of the level is shown, so that noise is not blown up to fill the chart. */
function paddedRange(least) {
  return (plot, low, high) => {
    if (low == null) return [0, 1];
    const pad = Math.max((high - low) * 0.14, (Math.abs(high) * least - (high - low)) / 2) || 1;
    return [low >= 0 ? Math.max(low - pad, 0) : low - pad, high + pad];
  };
}

/** Enough digits to tell neighbouring ticks apart, in one unit for the whole axis. */
function ticks(unit) {
  return (plot, values) => {
    const small = unit === "s" && values.at(-1) < 1;
    const scale = { fraction: 100, bytes: 2 ** -30 }[unit] ?? (small ? 1000 : 1);
    const suffix = { fraction: "%", bytes: " GiB", s: small ? " ms" : " s" }[unit] ?? "";
    const gap = Math.abs(values[1] - values[0]) * scale || 1;
    const exact = [0, 1, 2, 3, 4, 5].find((n) => Math.abs(gap.toFixed(n) - gap) < gap / (unit === "bytes" ? 10 : 1000)) ?? 6;
    const digits = { minimumFractionDigits: exact, maximumFractionDigits: exact };
    return values.map((value) => (value * scale).toLocaleString("en", digits) + suffix);
  };
}

function plotOptions(spec, width, range) {
  const axis = { stroke: colour("muted"), font: "12px system-ui", ticks: { show: false }, grid: { stroke: colour("grid"), width: 1 } };
  const size = (plot, labels) => 18 + 7 * Math.max(2, ...(labels ?? []).map((label) => label.length));
  const whole = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].flatMap((power) => [1, 2, 5].map((n) => n * 10 ** power));
  const across = spec.time ? { space: 70, values: DATE_TICKS } : { space: 80, values: ticks(spec.xUnit), ...(!spec.xUnit && { incrs: whole }) };
  return {
    width,
    height: spec.height ?? 240,
    padding: [10, !spec.time && spec.x.at(-1) >= 1e5 ? 32 : 18, 0, 0],
    legend: { show: false },
    tzDate: (time) => uPlot.tzDate(new Date(time * 1000), "Etc/UTC"),
    cursor: { x: false, y: false, points: { show: false }, drag: { dist: 8, setScale: false }, bind: { dblclick: () => null } },
    scales: { x: { time: Boolean(spec.time), range }, y: { range: spec.range ?? paddedRange(0.04) } },
    axes: [
      { ...axis, ...across, grid: { show: false }, size: spec.time ? 44 : 28, label: spec.xLabel, labelSize: 18, labelFont: axis.font, ...spec.xAxis },
      { ...axis, size, values: ticks(spec.unit), ...(spec.unit === "count" && { incrs: whole }) },
    ],
    series: [{}, ...spec.lines.map((each) => each.options)],
    hooks: { drawAxes: present([spec.behind]) },
  };
}

/**
 * spec: {title, x, lines, unit, tip(dot), and optionally time, link(dot), zoom, behind(plot), keys, range, byX, until}.
 * `until` takes the axis on past the last point.
 * `zoom` is the name under which the address keeps the zoom. It is drawn by drawCharts(), once it has a width.
 */
function chart(spec) {
  const label = `${spec.title}. Arrow keys move between points${spec.link ? ", and Enter opens one" : ""}.`;
  const box = h("div.chart", { tabindex: 0, role: "group", "aria-label": label });
  const entries = [...spec.lines.filter((each) => each.label), ...(spec.keys ?? [])];
  pendingCharts.push(() => box.isConnected && mount(box, spec));
  return [box, entries.length > 1 && h("ul.legend", entries.map((each) => h("li", each.key, each.label)))];
}

function mount(box, spec) {
  const end = Math.max(spec.x.at(-1), spec.until ?? -Infinity);
  const margin = (end - spec.x[0] || (spec.time ? 50 * DAY : 50)) * (spec.margin ?? 0.015);
  const whole = [spec.x[0] - margin, end + margin], linked = spec.zoom ? param(spec.zoom).split("_").map(Number) : [];
  let zoomed = linked.length === 2 && linked.every(Number.isFinite) && linked[0] < linked[1] ? linked : null;
  const reset = h("button.reset", { hidden: !zoomed, onclick: () => zoom(null) }, "Reset zoom");
  function zoom(range) {
    zoomed = range;
    reset.hidden = !range;
    if (spec.zoom) remember({ [spec.zoom]: range?.join("_") });
    const [min, max] = range ?? whole;
    plot.setScale("x", { min, max });
    box.focus({ preventScroll: true });
  }
  function onSelect({ select }) {
    if (!select.width) return;
    const [low, high] = [select.left, select.left + select.width].map((at) => plot.posToVal(at, "x"));
    plot.setSelect({ width: 0, height: 0 }, false);
    zoom(spec.zoom ? [Math.floor(low), Math.ceil(high)] : [low, high]);
  }
  const options = plotOptions(spec, box.clientWidth, () => zoomed ?? whole);
  options.hooks.setSelect = [onSelect];
  const plot = new uPlot(options, [spec.x, ...spec.lines.map((each) => each.values)], box);
  box.append(reset);
  followPointer(box, plot, spec, { isZoomed: () => Boolean(zoomed), zoomOut: () => zoom(null) });
  const observer = new ResizeObserver(() => {
    if (box.clientWidth && box.clientWidth !== plot.width) plot.setSize({ width: box.clientWidth, height: options.height });
  });
  observer.observe(box);
  box.plot = plot;
  liveCharts.push({ box, plot, observer });
}

function drawCharts() {
  for (const each of liveCharts.splice(0)) {
    if (each.box.isConnected) liveCharts.push(each);
    else {
      each.observer.disconnect();
      each.plot.destroy();
    }
  }
  for (const draw of pendingCharts.splice(0)) draw();
}

function bars(label, values) {
  const options = { fill: colour("line0"), width: 0, points: { show: false }, paths: uPlot.paths.bars({ size: [0.85, 60] }) };
  return { label, values, options };
}

const fromZero = (plot, low, high) => [Math.min(low, 0) * 1.1, Math.max(high, 0) * 1.1 || 1];

/** Several [xs, ys] on one x axis, as {x, columns}. */
function aligned(pairs) {
  const x = [...new Set(pairs.flatMap(([xs]) => xs))].sort((a, b) => a - b);
  const columns = pairs.map(([xs, ys]) => {
    const known = new Map(xs.map((at, i) => [at, ys[i]]));
    return x.map((at) => known.get(at) ?? null);
  });
  return { x, columns };
}
