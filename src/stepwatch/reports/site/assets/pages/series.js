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

/** The series that its case had before, newest first. */
function earlierRows(row) {
  const earlier = site.byKey.get(row.predecessor);
  return earlier ? [earlier, ...earlierRows(earlier)] : [];
}

function setupChange(before, after) {
  const setup = (row) => new Map([...Object.entries(row.labels), ...site.setup.map((key) => [key, row[key]])]);
  return knownDifferences(setup(before), setup(after));
}

async function historyCard(series) {
  const { row } = series, known = series.metrics.filter((name) => series.runs.some((run) => run.outcome === "ok" && run.figures.has(name)));
  if (!known.length) return card("History", note("No good run of it has a figure to draw yet."));
  const name = [param("metric"), row.trend.metric, row.main, known[0]].find((each) => known.includes(each)), metric = row.metrics.get(name);
  const overlays = overlaysOf(row), earlier = earlierRows(row);
  const others = await Promise.all([...new Set([...earlier, ...(overlays.get(param("overlay")) ?? [])])].map((other) => loadSeries(other.key)));
  const since = Number(param("days")) > 0 ? row.time - Number(param("days")) * DAY - 1 : -Infinity;
  const otherWork = metric.ofAStep && earlier.some((other) => setupChange(other, row).some(({ key }) => site.workload.includes(key)));
  return card(null,
    h("div.controls", h("h2.wide", "History"),
      select("Metric", known.map((each) => [each, row.metrics.get(each).title]), name, (chosen) => choose({ metric: chosen })),
      (overlays.size > 0 || param("overlay")) &&
        select("Overlay", [["", "Nothing"], ...[...overlays.keys()].map((key) => [key, `every ${key}`])], param("overlay"), (overlay) => choose({ overlay })),
      select("Period", SPANS, param("days"), (days) => choose({ days, zoom: "" }))),
    historyChart([series, ...others], name, since),
    note(`${capital(metric.better)} is better. `, otherWork && "An earlier line did other work in a step, so compare them by a rate. ",
      "Point at a run to see what changed, and click to open it. Drag to zoom, and double-click to zoom out."));
}

/** Each is [time, event, what changed, link]: an incident's beginning and its end. */
function hitEvents(series, hit) {
  const lastBad = series.byId.get(hit.lastBad), link = incidentLink(hit.incident);
  const label = hit.kind === "machine" ? "slow host" : hit.happened.replace(/^is /, "");
  const began = [hit.began, badge({ failure: "failing", silence: "silent" }[hit.kind] ?? "regressed", label, hit.kind === "machine" ? "warn" : undefined),
    [h("p", capital(hit.reasons)), hit.firstBad && hasSuspects(hit) && someSuspects(hit.suspects, 3)], link];
  if (hit.state === "open") return [began];
  if (hit.state !== "fixed") return [began, [hit.closed, badge(hit.state), dotted(hit.why, hit.who), link.cloneNode(true)]];
  const fix = lastBad && series.runs.slice(lastBad.position + 1).find(counts), change = series.changes.find((each) => each.run === fix?.id && !each.worse);
  const ended = hit.kind === "silence" ? "reports again" : change && ["speed", change.metric].includes(hit.check) ? `fixed: ${sizeOf(change.change, change.is_speed, false)}` : "fixed";
  return [began, [fix?.time ?? hit.closed, badge("fixed", ended), fix && someSuspects(changedBetween(lastBad, fix), 3), link.cloneNode(true)]];
}

function eventsCard(series) {
  const { row, byId, hits } = series, earlier = site.byKey.get(row.predecessor), later = site.byKey.get(row.successor);
  const isOfHit = (change) => hits.some((hit) => ["speed", change.metric].includes(hit.check) &&
    (change.worse ? hit.firstBad === change.run : hit.state === "fixed" && hit.lastBad === change.before));
  const events = [
    ...(earlier ? [[series.runs[0].time, badge("incomparable", "new series"), suspectList(setupChange(earlier, row)), seriesLink(earlier, "The series before")]] : []),
    ...hits.flatMap((hit) => hitEvents(series, hit)),
    ...series.changes.filter((each) => !isOfHit(each) && byId.has(each.run)).map((each) => [byId.get(each.run).time,
      badge(each.worse ? "regressed" : "improved", [!each.is_speed && `${each.metric} `, sizeOf(each.change, each.is_speed, each.worse)]),
      someSuspects(changedBetween(byId.get(each.before), byId.get(each.run)), 3),
      h("a", { href: toCompare(row.key, each.before, row.key, each.run) }, "Compare")]),
    ...series.failures.map(({ run, runs }) => [byId.get(run), runs]).map(([run, runs]) =>
      [run.time, outcomeBadge(run.outcome), dotted(runs > 1 && count(runs, "run"), run.diagnosis?.message), runLink(run, "Run")]),
    ...series.runs.filter((run) => run.aside).map((run) => [run.time, runBadges(run), dotted(run.aside.reason, run.aside.who), runLink(run, "Run")]),
    ...(later ? [[row.time, badge("former", "last run"), suspectList(setupChange(row, later)), seriesLink(later, "The series after")]] : []),
  ].reverse().sort(([a], [b]) => b - a);
  const cells = ([time, ...rest]) => [h("span.date", day(time)), ...rest];
  return events.length > 0 && card("Events", h("div.events", firstFew(events, 8, (some) => table(["Date", "Event", "Details", ""], some.map(cells)))));
}

function runsCard(series) {
  const metrics = [...series.row.metrics].filter(([name, metric]) => metric.headline && series.metrics.includes(name));
  const cells = (run) => [
    runLink(run, moment(run.time)), h("code", shortId(run.id)), badges(outcomeBadge(run.outcome), runBadges(run)),
    number(stepsOf(run), 1), ...metrics.map(([name, metric]) => figure(metric, run.figures.get(name))),
  ];
  const headings = ["Began", "Run", "Outcome", ">Steps", ...metrics.map(([, metric]) => `>${headingOf(metric)}`)];
  return card("Runs", firstFew(series.runs.slice().reverse(), 10, (some) => table(headings, some.map(cells))));
}

async function seriesPage(key) {
  const series = await loadSeries(key), { row } = series, later = site.byKey.get(row.successor);
  const workload = [row.model, row.global_batch_size && `batch ${row.global_batch_size}`, row.sequence_length && `sequence ${row.sequence_length}`, row.precision];
  const interval = row.interval && `${percent(row.interval[0])} to ${percent(row.interval[1])}`;
  const unjudged = { former: later ? ["Its case has gone on as ", seriesLink(later), "."] : "It was retired.", unjudged: "It has only profiled runs, which are not judged." };
  return [
    heading([row.title, " ", badges(badge(row.verdict), markBadges(row))], dotted(hardwareOf(row), workload, row.trainer, count(row.runs, "run")),
      row.incidents.map((id) => action(toIncident(id), `Incident ${id}`)), action(toRun(key, row.run), "Newest run")),
    h("ul.reasons", present([unjudged[row.verdict] && h("li", unjudged[row.verdict]), row.reasons.map((reason) => h("li", capital(reason)))])),
    h("div.stats", row.change != null && stat(`change in ${nameOf(row.metrics.get(row.figure ?? row.main))}, where + is worse`, percent(row.change), interval), figureStats(row, row.figures, row.shares, (metric) => metric.headline)),
    referenceNote(row),
    await historyCard(series),
    eventsCard(series),
    runsCard(series),
  ];
}
