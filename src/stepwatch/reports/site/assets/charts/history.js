// The chart of a series: its runs, levels and noise, changes, incidents and reference.
"use strict";

/** Each run's place on the time axis. Runs of one second are moved apart, so that each can be pointed at. */
function placesOf(runs) {
  const seen = new Map();
  return runs.map(({ time }) => {
    seen.set(time, (seen.get(time) ?? -1) + 1);
    return time + seen.get(time) / 1000;
  });
}

/** The first series is the page's own. Each of the others is a line beside it. */
function historyChart(all, name, since) {
  const [series] = all, metric = series.row.metrics.get(name), shown = all.map((each) => each.runs.filter((run) => run.time >= since));
  const { x, columns } = aligned(shown.map((runs) => [placesOf(runs), runs]));
  const values = (runs, wanted) => runs.map((run) => (run && wanted(run) ? run.figures.get(name) ?? null : null));
  const own = columns[0], ok = (run) => run.outcome === "ok";
  const accepted = new Set(series.hits.filter((hit) => hit.state === "accepted").map((hit) => hit.firstBad));
  const marks = [
    signs("✕", "bad", "failed run", own.map((run) => (run && !ok(run) && !run.aside ? AT_THE_FOOT : null)), { auto: false }),
    signs("◆", "line1", "pull request", values(own, (run) => counts(run) && run.proposed)),
    signs("□", "muted", "profiled or run again", values(own, (run) => ok(run) && run.trial && !run.aside), { auto: !own.some((run) => run && counts(run)) }),
    signs("∅", "muted", "set aside", own.map((run) => (run?.aside ? run.figures.get(name) ?? AT_THE_FOOT : null)), { auto: false }),
    signs("★", "warn", "accepted", own.map((run) => (accepted.has(run?.id) ? (ok(run) ? run.figures.get(name) : null) ?? AT_THE_FOOT : null)), { auto: false }),
  ].filter((each) => each.values.some((value) => value != null));
  const lines = columns.map((runs, n) =>
    ({ ...line(n, all.length > 1 ? all[n].row.title : metric.title, values(runs, (run) => counts(run) && !run.proposed)), track: n }));
  const band = Object.hasOwn(series.bands, name) && series.bands[name], reference = series.row.reference?.figures[name];
  const changes = series.changes.filter((each) => (each.is_speed ? metric.tellsSpeed || metric.ofAStep : each.metric === name));
  const withReference = (plot, low, high) => paddedRange(0.04)(plot, Math.min(low ?? reference, reference), Math.max(high ?? reference, reference));
  const runAt = ({ i, track }) => columns[track][i];
  return chart({
    title: `History of ${metric.title}`, x, time: true, height: 340, unit: metric.unit, zoom: "zoom",
    lines: [...lines, ...marks],
    until: series.row.verdict !== "former" && site.now - series.row.time > OLD_RUN ? site.now : null,
    range: reference && withReference,
    keys: present([
      band && { key: h("span.swatch"), label: `level and noise${band.share == null ? "" : ` (±${inUnit(band.share, "fraction", 3)})`}` },
      changes.length > 0 && { key: h("span", "┆"), label: "change" },
      series.hits.some((hit) => hit.kind !== "machine") && { key: h("span.swatch.strip"), label: "incident" },
      series.hits.some((hit) => hit.kind === "machine") && { key: h("span.swatch.strip.of-host"), label: "a slow host" },
      reference && { key: h("span", "┄"), label: "reference" },
    ]),
    behind: (plot) => drawFindings(plot, series, band, changes, reference),
    tip: (dot) => runTip(runAt(dot), metric, runAt(dot).figures.get(name), all.length > 1),
    link: (dot) => toRun(runAt(dot).series.row.key, runAt(dot).id),
  });
}

function drawFindings(plot, series, band, changes, reference) {
  const { ctx, bbox } = plot, px = devicePixelRatio;
  const xAt = (time) => plot.valToPos(time, "x", true), xOf = (id) => xAt(series.byId.get(id)?.time), yOf = (value) => plot.valToPos(value, "y", true);
  function rule(tone, ...ends) {
    ctx.strokeStyle = ctx.fillStyle = colour(tone);
    ctx.beginPath();
    ctx.moveTo(...ends[0]);
    ctx.lineTo(...ends[1]);
    ctx.stroke();
  }
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  ctx.fillStyle = colour("band");
  for (const { first, last, level, low, high } of band ? band.stretches : []) {
    const left = xOf(first) - 2 * px, width = xOf(last) + 2 * px - left;
    ctx.fillRect(left, yOf(high), width, yOf(low) - yOf(high));
    ctx.fillRect(left, yOf(level) - px / 2, width, px);
  }
  for (const hit of series.hits) {
    const isOfHost = hit.kind === "machine", left = xAt(hit.began) - px;
    ctx.fillStyle = colour(isOfHost ? "warn" : "bad");
    ctx.fillRect(left, isOfHost ? bbox.top + bbox.height - 3 * px : bbox.top, xAt(hit.closed ?? Math.max(site.now, hit.began)) + px - left, 3 * px);
  }
  Object.assign(ctx, { lineWidth: px, font: `600 ${12 * px}px system-ui`, textBaseline: "top", textAlign: "right" });
  ctx.setLineDash([4 * px, 4 * px]);
  if (reference) rule("text", [bbox.left, yOf(reference)], [bbox.left + bbox.width, yOf(reference)]);
  let free = bbox.left;
  for (const each of changes) {
    const x = (xOf(each.run) + xOf(each.before)) / 2, text = sizeOf(each.change, each.is_speed, each.worse);
    rule(each.worse ? "bad" : "good", [x, bbox.top], [x, bbox.top + bbox.height]);
    if (x - ctx.measureText(text).width - 8 * px > free) ctx.fillText(text, x - 5 * px, bbox.top + 6 * px);
    free = Math.max(x, bbox.left);
  }
  ctx.restore();
}

function runTip(run, metric, value, named) {
  const begun = run.series.hits.filter((hit) => hit.firstBad === run.id), hit = hitAt(run);
  const changed = begun[0]?.suspects ?? changedBetween(goodRunBefore(run), run), most = 5;
  return [
    h("small", dotted(named && run.series.row.title, moment(run.time))),
    run.outcome === "ok" ? h("strong", figure(metric, value)) : [outcomeBadge(run.outcome), h("p", run.diagnosis?.message)],
    runBadges(run),
    run.aside && h("p", run.aside.reason),
    hit && h("p", `Incident ${hit.incident}: it ${hit.happenedThen}`),
    begun.filter((each) => each.state === "accepted").map((each) => h("p", `★ Accepted: ${each.why}`)),
    changed.length ? suspectList(changed.slice(0, most)) : run.position > 0 && h("small", "Nothing recorded changed."),
    changed.length > most && h("small", `and ${changed.length - most} more`),
  ];
}
