// The chart of a series: its runs, noise band, change points and accepted changes.
"use strict";

const BAND = 2; // standard deviations either side of a level

/** Each run's place on the time axis. Runs of one second are moved apart, so that each can be pointed at. */
function placesOf(runs) {
  const seen = new Map();
  return runs.map(({ time }) => {
    seen.set(time, (seen.get(time) ?? -1) + 1);
    return time + seen.get(time) / 1000;
  });
}

function historyChart(all, metric, since) {
  const [series] = all, shown = all.map((each) => each.runs.filter((run) => run.time >= since));
  const { x, columns } = aligned(shown.map((runs) => [placesOf(runs), runs]));
  const values = (runs, wanted) => runs.map((run) => (run && wanted(run) ? run.figures[metric] : null));
  const good = (run) => run.outcome === "ok", own = columns[0];
  const accepted = new Set(series.accepted.map((each) => each.run));
  const marks = [
    signs("✕", "bad", "failed run", own.map((run) => (run && !good(run) ? AT_THE_FOOT : null)), { auto: false }),
    signs("◆", "line1", "pull request", values(own, (run) => good(run) && run.proposed)),
    signs("★", "warn", "accepted", own.map((run) => (accepted.has(run?.id) ? (good(run) && run.figures[metric]) || AT_THE_FOOT : null)), { auto: false }),
  ].filter((each) => each.values.some((value) => value != null));
  const lines = columns.map((runs, n) => line(n, all.length > 1 ? all[n].row.title : site.figures[metric].title, values(runs, (run) => good(run) && !run.proposed)));
  const band = series.bands[metric], changes = series.changes.filter((each) => series.byId.get(each.run).time >= since);
  const nearest = (i, plot) => {
    const distance = (run) => Math.abs(plot.valToPos(run.figures[metric] ?? 0, "y") - plot.cursor.top);
    return present(columns.map((runs) => runs[i])).sort((a, b) => (plot.cursor.top > 0 ? distance(a) - distance(b) : 0))[0];
  };
  return chart({
    title: `History of ${site.figures[metric].title}`, x, time: true, height: 340, unit: site.figures[metric].unit,
    lines: [...lines, ...marks],
    keys: present([
      band && { key: h("span.swatch"), label: `level and noise (±${inUnit(BAND * band.noise, "fraction", 3)})` },
      changes.length > 0 && { key: h("span", "┆"), label: "change in step time" },
    ]),
    behind: (plot) => drawFindings(plot, series, band, changes),
    tip: (i, plot) => runTip(nearest(i, plot), metric, all.length > 1),
    open: (i, plot) => {
      const run = nearest(i, plot);
      location.hash = toRun(run.series.row.key, run.id);
    },
  });
}

function drawFindings(plot, series, band, changes) {
  const { ctx, bbox } = plot, px = devicePixelRatio;
  const xOf = (run) => plot.valToPos(run.time, "x", true), yOf = (value) => plot.valToPos(value, "y", true);
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  ctx.fillStyle = colour("band");
  for (const [first, last, level] of band?.levels ?? []) {
    const left = xOf(series.runs[first]) - 2 * px, width = xOf(series.runs[last]) + 2 * px - left;
    const top = yOf(level * (1 + BAND * band.noise));
    ctx.fillRect(left, top, width, yOf(level * (1 - BAND * band.noise)) - top);
    ctx.fillRect(left, yOf(level) - px / 2, width, px);
  }
  Object.assign(ctx, { lineWidth: px, font: `600 ${12 * px}px system-ui`, textBaseline: "top", textAlign: "right" });
  ctx.setLineDash([4 * px, 4 * px]);
  let free = bbox.left;
  for (const each of changes) {
    const x = (xOf(series.byId.get(each.run)) + xOf(series.byId.get(each.before))) / 2, text = sizeOf(each.change);
    ctx.strokeStyle = ctx.fillStyle = colour(each.change > 0 ? "bad" : "good");
    ctx.beginPath();
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bbox.top + bbox.height);
    ctx.stroke();
    if (x - ctx.measureText(text).width - 8 * px > free) ctx.fillText(text, x - 5 * px, bbox.top + 2 * px);
    free = x;
  }
  ctx.restore();
}

const sizeOf = (change) => `${percent(change).slice(1)} ${change > 0 ? "slower" : "faster"}`;

function runTip(run, metric, named) {
  const { series } = run, change = series.changes.find((each) => each.run === run.id);
  const changed = change?.suspects ?? changedAt(run), most = 5;
  return [
    h("small", dotted(named && series.row.title, moment(run.time))),
    run.outcome === "ok" ? h("strong", figure(metric, run.figures[metric])) : [outcomeBadge(run.outcome), h("p", run.diagnosis?.message)],
    change && h("p", `From here on: ${sizeOf(change.change)}`),
    series.accepted.filter((each) => each.run === run.id).map((each) => h("p", `★ Accepted: ${each.reason}`)),
    changed.length ? suspectList(changed.slice(0, most)) : run.position > 0 && h("small", "Nothing recorded changed."),
    changed.length > most && h("small", `and ${changed.length - most} more`),
  ];
}
