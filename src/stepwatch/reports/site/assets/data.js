// Data files are scripts that call receive(). Each is loaded when a page first needs it.
"use strict";

let site; // the overview's data
const received = new Map();
const loading = new Map();

function receive(name, json) {
  received.set(name, JSON.parse(json));
}

function load(name) {
  if (!loading.has(name)) {
    // The query keeps a browser from mixing cached files of an older report with this one's.
    const src = `stepwatch/data/${name}.js?${site?.generated ?? Date.now()}`;
    const missing = new Error(`stepwatch/data/${name}.js is missing. Unpack or copy the whole folder of the report.`);
    const promise = new Promise((resolve, reject) => {
      const onload = () => (received.has(name) ? resolve(received.get(name)) : reject(missing));
      document.head.append(h("script", { src, onload, onerror: () => reject(missing) }));
    });
    loading.set(name, promise);
  }
  return loading.get(name);
}

async function loadSite() {
  site = await load("overview");
  site.byKey = new Map(site.series.map((row) => [row.key, row]));
  for (const row of site.series) {
    row.metrics = new Map(Object.entries({ ...site.metrics, ...row.metrics }));
    row.figures = new Map(Object.entries(row.figures));
  }
}

/** The [name, metric] pairs that a summary of some rows gives: those of the headline that any of them tells. */
function headlineMetrics(rows) {
  const told = new Map(rows.flatMap((row) => [...row.metrics].filter(([name, metric]) => metric.headline && row.figures.has(name))));
  return [...new Set([...Object.keys(site.metrics), ...told.keys()])].filter((name) => told.has(name)).map((name) => [name, told.get(name)]);
}

async function loadSeries(key) {
  const row = site.byKey.get(key);
  if (!row) throw new Error("This report has no such series.");
  const series = await load(key);
  if (!series.row) {
    series.row = row;
    series.byId = new Map(series.runs.map((run) => [run.id, run]));
    series.runs.forEach((run, position) => {
      const figures = new Map(series.metrics.map((name, i) => [name, run.figures[i]]).filter(([, value]) => value != null));
      Object.assign(run, { series, position, figures });
    });
    series.files.forEach((ids, part) => ids.forEach((id, place) => (series.byId.get(id).details = [`${key}-${part}`, place])));
  }
  return series;
}

async function loadRun(key, id) {
  const run = (await loadSeries(key)).byId.get(id);
  if (!run) throw new Error("This report has no such run.");
  return run;
}

/** Its steps, command and log lines, or null where the site had no room for them. */
const loadDetails = async (run) => (run.details ? (await load(run.details[0]))[run.details[1]] : null);
const loadProfile = async (run) => (site.profiles.includes(run.id) ? load(`profile-${run.id}`) : null);

function applyDelta(map, delta) {
  for (const [key, value] of Object.entries(delta ?? {})) value === null ? map.delete(key) : map.set(key, value);
}

/**
 * A run's facts, context and suspects. The file holds only what differs from the run before, and has each
 * suspect as its gist, in which `<KEY>` stands for one of the run's own names.
 */
function recordOf(run) {
  const [facts, about, links, gauges, gists] = [new Map(), new Map(), new Map(), new Map(), new Map()];
  for (const earlier of run.series.runs.slice(0, run.position + 1)) {
    [facts, about, links, gauges].forEach((map, i) => applyDelta(map, earlier.delta[i]));
    if (!run.only) applyDelta(gists, earlier.suspects);
  }
  applyDelta(gists, run.only);
  if (about.has("commit") && !gists.has("commit")) gists.set("commit", about.get("commit"));
  const names = new Map(Object.entries(run.names ?? {}));
  const spelled = (gist) => gist.replace(/<(setting\.[\w.]+)>/g, (whole, key) => names.get(key) ?? whole);
  const suspects = new Map([...gists].map(([key, gist]) => [key, names.get(key) ?? spelled(gist)]));
  return { run, facts, about, links, gauges, gists, suspects };
}

/** A good run with none was imported from a table, which does not tell them. */
const stepsOf = (run) => (run.outcome === "ok" && !run.count ? null : run.count);

/** Whether verdicts go by it. */
const counts = (run) => run.outcome === "ok" && !run.trial && !run.aside;
const goodRunBefore = (run) => run.series.runs.slice(0, run.position).findLast((other) => counts(other) && !other.proposed);

/** The newest incident that a run is part of, as its series' hit. What was accepted is the new normal from then on. */
function hitAt(run) {
  const { hits, byId } = run.series;
  const holds = (hit) => hit.kind !== "machine" && byId.get(hit.firstBad)?.position <= run.position &&
    (hit.state === "open" || (run.position <= byId.get(hit.lastBad)?.position && run.time <= hit.closed));
  return hits.filter(holds).sort((a, b) => a.began - b.began).at(-1);
}

/** The run to hold one against: the last before its incident or its verdict's change, or else its case's good run before it. */
async function baselineOf(run) {
  const { row, byId } = run.series, hit = hitAt(run);
  if (hit?.lastGood && site.byKey.has(hit.lastGood[0])) return { hit, run: await loadRun(...hit.lastGood) };
  const changed = byId.get(row.firstBad)?.position <= run.position && !row.incidents.length && byId.get(row.lastGood);
  const { runBefore } = run.series;
  return { run: changed || goodRunBefore(run) || (site.byKey.has(runBefore?.[0]) ? await loadRun(...runBefore) : null) };
}
