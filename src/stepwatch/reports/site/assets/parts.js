// Pieces that several pages use.
"use strict";

/** Each state has a sign and a word, so that colour is never the only cue. Verdicts come worst first. */
const VERDICTS = new Map([
  ["regressed", ["▲", "bad"]],
  ["incomparable", ["≠", "plain"]],
  ["inconclusive", ["?", "plain"]],
  ["improved", ["▼", "good"]],
  ["unchanged", ["✓", "calm"]],
]);
const MARKS = new Map([["accepted", ["★", "warn"]], ["muted", ["∅", "warn"]], ["failing", ["✕", "bad"]], ["silent", ["◌", "warn"]]]);
const STATES = new Map([
  ...VERDICTS, ["unjudged", ["–", "plain"]], ["former", ["–", "plain"]], ...MARKS,
  ["open", ["▲", "bad"]], ["fixed", ["✓", "good"]], ["invalid", ["–", "plain"]], ["withdrawn", ["–", "plain"]], ["gain", ["✓", "good"]],
]);

function badge(state, text = state, tone = STATES.get(state)[1]) {
  return h(`span.badge.${tone}`, h("span", { "aria-hidden": "true" }, STATES.get(state)[0]), text);
}

const outcomeText = (outcome) => outcome.replace("_", " ");
const outcomeBadge = (outcome, tone) => badge(outcome === "ok" ? "unchanged" : "failing", outcomeText(outcome), tone);

/** A failure that somebody has decided on is not red. */
function markBadges(row) {
  const isDecided = row.marks.includes("accepted") || row.marks.includes("muted") || row.verdict === "former";
  return row.marks.map((mark) => (mark === "failing" ? outcomeBadge(row.outcome, isDecided ? "plain" : "bad") : badge(mark)));
}

/** Why no verdict rests on a run. */
const runBadges = (run) => present([
  run.aside && badge("muted", "set aside"),
  run.trial && badge("unjudged", run.trial === "profile" ? "profiled" : "rerun"),
  run.proposed && badge("unjudged", "pull request"),
]);

const seriesLink = (row, text = row.title) => h("a", { href: toSeries(row.key) }, text);
const runLink = (run, text) => h("a", { href: toRun(run.series.row.key, run.id) }, text ?? h("code", shortId(run.id)));
const incidentLink = (id, text = `incident ${id}`) => h("a", { href: toIncident(id) }, text);
const note = (...text) => h("p.note", text);
const card = (title, ...children) => h("section.card", title && h("h2", title), children);
const action = (href, text) => h("a.button", { href }, text);
const stat = (title, value, more) => h("div.stat", h("span", title), h("strong", value), more && h("small", more));
const badges = (...items) => h("span.badges", items);
const folded = (summary, ...children) => h("details", h("summary", summary), children);

function heading(title, subtitle, ...actions) {
  return h("div.heading", h("div", h("h1", title), subtitle && h("p", subtitle)), h("div.actions", actions));
}

/** A heading that begins with ">" is that of a column of figures. One that begins with "<" is plain text. */
function table(headings, rows) {
  const head = headings.map((text) =>
    (text instanceof Node ? text : h(text.startsWith(">") ? "th.right" : "th", { scope: "col" }, text.replace(/^[<>]/, ""))));
  const cell = (content, i) => h(head[i].classList.contains("right") ? "td.right" : "td", { "data-label": head[i].textContent }, [content]);
  const body = rows.map((cells) => h("tr", cells.map(cell)));
  return h("div.table", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** A table that is too wide for its place shows each row as a block, so that nothing is off the screen. */
function fitTables() {
  for (const box of document.querySelectorAll(".table")) {
    if (!box.clientWidth || box.fittedTo === box.clientWidth) continue;
    box.classList.remove("stacked");
    box.classList.toggle("stacked", box.scrollWidth > box.clientWidth);
    box.fittedTo = box.clientWidth;
  }
}

/** The first few items, and a button for the rest. */
function firstFew(items, few, render) {
  if (items.length <= few + 1) return render(items);
  const box = h("div", { tabindex: -1 });
  function onclick() {
    fill(box, render(items)).focus({ preventScroll: true });
    drawCharts();
  }
  return fill(box, render(items.slice(0, few)), h("button.more", { onclick }, `Show all ${number(items.length, 1)}`));
}

/** `options` holds [value, text] pairs. A value from a link that is none of them is shown all the same. */
function select(title, options, value, onChoice) {
  const shown = options.some(([key]) => key === value) ? options : [...options, [value, value]];
  const choices = shown.map(([key, text]) => h("option", { value: key, selected: key === value }, text));
  const onchange = (event) => onChoice(event.target.value);
  return h("label.field", h("span", title), h("select", { onchange, "aria-label": title }, choices));
}

/** A choice among some values, or of all, that is kept in the address under `name`. */
function filterSelect(title, name, values, update, all = "All") {
  return select(title, [["", all], ...values.map((value) => [value, value])], param(name), (value) => update({ [name]: value }));
}

/** It spans at least `least`, so that noise looks flat and a real change does not. */
function sparkline(values, tone, label, least = Math.abs(Math.min(...values)) / 10) {
  const width = 96, height = 26, edge = 3;
  if (!values.length) return h("span.spark");
  const low = Math.min(...values), high = Math.max(...values), span = Math.max(high - low, least) || 1;
  const points = values.map((value, i) => [
    (width - edge - ((values.length - 1 - i) * (width - 2 * edge)) / Math.max(values.length - 1, 1)).toFixed(1),
    (height / 2 - ((value - (low + high) / 2) / span) * (height - 2 * edge)).toFixed(1),
  ]);
  const [cx, cy] = points.at(-1);
  return svg("svg", { class: `spark ${tone}`, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    svg("title", {}, label), svg("polyline", { points: points.join(" ") }), svg("circle", { cx, cy, r: 2.4 }));
}

function trendOf(row) {
  const values = row.trend.values.filter((value) => value != null);
  return sparkline(values, STATES.get(row.verdict)[1], `${row.trend.title} of the last ${count(values.length, "good run")}`);
}

function commandBox(text) {
  const code = h("code", text);
  async function onclick({ target }) {
    getSelection().selectAllChildren(code);
    const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    target.textContent = copied ? "Copied" : "Selected";
  }
  return h("div.command", h("pre", code), h("button", { onclick }, "Copy"));
}

const shellWord = (text) => (/^[\w.,:=@%+/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** A figure of each metric that is `wanted`, with its share of the reference where it has one. */
function figureStats(row, figures, shares, wanted) {
  const share = (name) => Object.hasOwn(shares ?? {}, name) && `${shares[name] == null ? "Better than" : `${inUnit(shares[name], "fraction")} of`} the reference`;
  return [...row.metrics].filter(([name, metric]) => figures.has(name) && (wanted(metric) || share(name)))
    .map(([name, metric]) => stat(metric.statistic ? metric.title : nameOf(metric), figure(metric, figures.get(name)), share(name)));
}

function referenceNote({ reference, metrics }) {
  if (!reference) return null;
  const figures = Object.entries(reference.figures).map(([name, value]) => `${metrics.get(name).title} ${figure(metrics.get(name), value)}`);
  return h("p.note.reference", `Reference: ${figures.join(", ")}, from `, webLink(reference.source, reference.source.split("/").slice(2, 5).join("/")) || reference.source,
    reference.measured_with ? `. Measured with ${reference.measured_with}.` : ".");
}

function pairs(entries) {
  return h("dl", entries.map(([key, value]) => [h("dt", key), h("dd", value instanceof Node ? value : valueText(value))]));
}
