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
}

async function loadSeries(key) {
  const row = site.byKey.get(key);
  if (!row) throw new Error("This report has no such series.");
  const series = await load(key);
  if (!series.row) {
    const names = Object.keys(site.figures);
    series.row = row;
    series.byId = new Map(series.runs.map((run) => [run.id, run]));
    series.runs.forEach((run, position) => {
      const figures = Object.fromEntries(names.map((name, i) => [name, run.figures[i]]));
      Object.assign(run, { series, position, figures });
    });
  }
  return series;
}

async function loadRun(key, id) {
  const run = (await loadSeries(key)).byId.get(id);
  if (!run) throw new Error("This report has no such run.");
  return run;
}

const loadSteps = async (run) => (run.steps ? (await load(run.steps))[run.id] : null);

/** A run's facts, suspects and context. The file holds only what differs from the run before. */
function detailsOf(run) {
  const maps = [new Map(), new Map(), new Map()];
  for (const earlier of run.series.runs.slice(0, run.position + 1)) {
    earlier.delta.forEach((delta, i) => {
      for (const [key, value] of Object.entries(delta)) value === null ? maps[i].delete(key) : maps[i].set(key, value);
    });
  }
  const [facts, suspects, about] = maps;
  if (about.has("commit") && !suspects.has("commit")) suspects.set("commit", about.get("commit"));
  return { facts, suspects, about };
}

function differences(before, after) {
  return [...new Set([...before.keys(), ...after.keys()])]
    .map((key) => ({ key, before: before.get(key), after: after.get(key) }))
    .filter((each) => JSON.stringify(each.before) !== JSON.stringify(each.after))
    .sort((a, b) => a.key.startsWith("setting.") - b.key.startsWith("setting.") || byText(a.key, b.key));
}

const goodRunBefore = (run) => run.series.runs.slice(0, run.position).findLast((other) => other.outcome === "ok");

/** What differs from the good run before. What a failed run never got to tell is no change. */
function changedAt(run) {
  const before = goodRunBefore(run);
  const found = before ? differences(detailsOf(before).suspects, detailsOf(run).suspects) : [];
  return found.filter((each) => run.outcome === "ok" || each.after != null);
}
