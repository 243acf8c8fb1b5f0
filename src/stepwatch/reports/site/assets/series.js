// The page of one series.
"use strict";

const SPANS = [["", "All"], ["365", "A year"], ["90", "90 days"], ["30", "30 days"]];

/** Other series of the benchmark, grouped by the one label, or the hardware, in which they differ. */
function overlaysOf(row) {
  const traits = (each) => new Map([...Object.entries(each.labels), ["hardware", acceleratorOf(each)]]);
  const siblings = site.series.filter((other) => other !== row && other.name === row.name && other.suite === row.suite);
  const groups = groupBy(siblings, (other) => {
    const found = differences(traits(row), traits(other));
    return found.length === 1 ? found[0].key : "";
  });
  groups.delete("");
  return groups;
}

async function historyCard(series) {
  const known = Object.keys(site.figures).filter((name) => series.runs.some((run) => run.outcome === "ok" && run.figures[name] != null));
  if (!known.length) return card("History", note("No good run of it has a figure to draw yet."));
  const overlays = overlaysOf(series.row), box = h("div");
  const metric = () => (known.includes(param("metric")) ? param("metric") : known[0]);
  async function update(changes) {
    remember(changes);
    const others = await Promise.all((overlays.get(param("overlay")) ?? []).map((row) => loadSeries(row.key)));
    const since = Number(param("days")) > 0 ? series.row.time - Number(param("days")) * 86400 - 1 : -Infinity;
    fill(box, historyChart([series, ...others], metric(), since),
      note(`${capital(site.figures[metric()].better)} is better. Point at a run to see what changed, click to open it, drag to zoom.`));
  }
  const chooser = (title, name, options, value = param(name)) =>
    select(title, options, value, (chosen) => update({ [name]: chosen }).then(drawCharts, showError));
  await update({});
  return card(null, h("div.controls", h("h2.wide", "History"),
    chooser("Metric", "metric", known.map((name) => [name, site.figures[name].title]), metric()),
    overlays.size > 0 && chooser("Overlay", "overlay", [["", "Nothing"], ...[...overlays.keys()].map((key) => [key, `every ${key}`])]),
    chooser("Period", "days", SPANS)), box);
}

function changesCard(series) {
  const { key } = series.row;
  const events = [
    ...series.changes.map((each) => [each.run,
      badge(each.change > 0 ? "regressed" : "improved", sizeOf(each.change)),
      each.suspects.length ? firstFew(each.suspects, 4, suspectList) : h("small", "Nothing recorded changed."),
      h("a", { href: toCompare(key, each.before, key, each.run) }, "Compare")]),
    ...series.accepted.map((each) => [each.run, h("span.badge.warn", "★ accepted"), dotted(each.reason, each.check, each.who), ""]),
  ].map(([id, ...cells]) => [series.byId.get(id), ...cells]).filter(([run]) => run).sort(([a], [b]) => b.position - a.position);
  const cells = ([run, ...rest]) => [runLink(run, day(run.time)), ...rest];
  return events.length > 0 && card("Changes", h("div.changes", firstFew(events, 8, (some) => table(["Date", "Event", "What changed", ""], some.map(cells)))));
}

function runsCard(series) {
  const names = [...HEADLINE_FIGURES, "final_loss"].filter((name) => series.runs.some((run) => run.figures[name] != null));
  const cells = (run) => [
    runLink(run, moment(run.time)), [h("code", shortId(run.id)), run.proposed && " pull request"], outcomeBadge(run.outcome),
    number(run.count, 1), ...names.map((name) => figure(name, run.figures[name])),
  ];
  const headings = ["Began", "Run", "Outcome", ">Steps", ...names.map((name) => `>${name === "mfu" ? "MFU" : capital(site.figures[name].title)}`)];
  return card("Runs", firstFew(series.runs.slice().reverse(), 10, (some) => table(headings, some.map(cells))));
}

async function seriesPage(key) {
  const series = await loadSeries(key), { row } = series;
  const workload = [row.model, row.global_batch_size && `batch ${row.global_batch_size}`, row.sequence_length && `sequence ${row.sequence_length}`, row.precision];
  const interval = row.interval && `${percent(row.interval[0])} to ${percent(row.interval[1])}`;
  return [
    heading([row.title, " ", badge(stateOf(row))], dotted(hardwareOf(row), workload, row.trainer, count(row.runs, "run")),
      action(toRun(key, row.run), "Newest run")),
    h("ul.reasons", row.reasons.map((reason) => h("li", capital(reason)))),
    h("div.stats", row.change != null && stat("change in step time", percent(row.change), interval), figureStats(row.figures, HEADLINE_FIGURES)),
    await historyCard(series),
    changesCard(series),
    runsCard(series),
  ];
}
