// Pieces that several pages use.
"use strict";

/** Worst first. Each state has a sign and a word, so that colour is never the only cue. */
const STATES = new Map([
  ["regressed", ["▲", "bad"]],
  ["failed", ["✕", "bad"]],
  ["silent", ["◌", "warn"]],
  ["incomparable", ["≠", "plain"]],
  ["inconclusive", ["?", "plain"]],
  ["improved", ["▼", "good"]],
  ["unchanged", ["✓", "calm"]],
]);

function stateOf(row) {
  return row.failed.includes("silence") ? "silent" : row.outcome === "ok" ? row.verdict : "failed";
}

function badge(state, text = state) {
  const [sign, tone] = STATES.get(state);
  return h(`span.badge.${tone}`, h("span", { "aria-hidden": "true" }, sign), text);
}

const outcomeBadge = (outcome) => badge(outcome === "ok" ? "unchanged" : "failed", outcome.replace("_", " "));
const seriesLink = (row) => h("a", { href: toSeries(row.key) }, row.title);
const runLink = (run, text) => h("a", { href: toRun(run.series.row.key, run.id) }, text ?? h("code", shortId(run.id)));
const note = (...text) => h("p.note", text);
const card = (title, ...children) => h("section.card", title && h("h2", title), children);
const action = (href, text) => h("a.button", { href }, text);
const stat = (title, value, more) => h("div.stat", h("span", title), h("strong", value), more && h("small", more));

function heading(title, subtitle, ...actions) {
  return h("div.heading", h("div", h("h1", title), subtitle && h("p", subtitle)), h("div.actions", actions));
}

/** A heading that begins with ">" is that of a column of figures. */
function table(headings, rows) {
  const right = headings.map((text) => typeof text === "string" && text.startsWith(">"));
  const head = headings.map((text, i) =>
    text instanceof Node ? text : h(right[i] ? "th.right" : "th", { scope: "col" }, text.replace(/^>/, "")));
  const cell = (content, i) => h(head[i].classList.contains("right") ? "td.right" : "td", [content]);
  const body = rows.map((cells) => h("tr", cells.map(cell)));
  return h("div.scroll", { tabindex: 0 }, h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** The first few items, and a button for the rest. */
function firstFew(items, few, render) {
  if (items.length <= few + 1) return render(items);
  const box = h("div", { tabindex: -1 });
  const onclick = () => fill(box, render(items)).focus({ preventScroll: true });
  return fill(box, render(items.slice(0, few)), h("button.more", { onclick }, `Show all ${number(items.length, 1)}`));
}

/** `options` holds [value, text] pairs. */
function select(title, options, value, choose) {
  const choices = options.map(([key, text]) => h("option", { value: key, selected: key === value }, text));
  const onchange = (event) => choose(event.target.value);
  return h("label.field", h("span", title), h("select", { onchange, "aria-label": title }, choices));
}

function suspectList(suspects, cases = 0) {
  const item = (each) => h("li",
    h("b", each.key), " ", h("code", { title: each.before }, brief(each.before)), " → ",
    h("code", { title: each.after }, brief(each.after)), " ", webLink(each.link, "commits"),
    each.cases < cases && h("small", ` in ${each.cases} of ${cases}`));
  return h("ul.suspects", suspects.map(item));
}

/** It spans at least a tenth of its level, so that noise looks flat and a real change does not. */
function sparkline(row) {
  const values = row.spark, width = 96, height = 26, edge = 3;
  if (!values.length) return h("span.spark");
  const low = Math.min(...values), high = Math.max(...values), span = Math.max(high - low, low / 10);
  const points = values.map((value, i) => [
    (width - edge - ((values.length - 1 - i) * (width - 2 * edge)) / Math.max(values.length - 1, 1)).toFixed(1),
    (height / 2 - ((value - (low + high) / 2) / span) * (height - 2 * edge)).toFixed(1),
  ]);
  const [cx, cy] = points.at(-1), tone = STATES.get(stateOf(row))[1];
  const label = `step time of the last ${count(values.length, "good run")}`;
  return svg("svg", { class: `spark ${tone}`, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    svg("polyline", { points: points.join(" ") }), svg("circle", { cx, cy, r: 2.4 }));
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

const HEADLINE_FIGURES = ["median", "tokens_per_second_per_device", "tflops_per_device", "mfu"];

function figureStats(figures, names) {
  const known = names.filter((name) => figures[name] != null);
  const title = (name) => (name === "mfu" ? "MFU" : site.figures[name].title);
  return known.map((name) => stat(title(name), figure(name, figures[name])));
}
