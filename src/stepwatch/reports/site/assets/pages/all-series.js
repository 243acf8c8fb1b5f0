// Every series, as a grid of tiles or as a table.
"use strict";

const OLD_RUN = 2 * DAY;
const FILTERS = ["q", "verdict", "mark", "hardware"];
const severity = (row) => [...STATES.keys()].indexOf(row.verdict);
const variantOf = (row) => labelText(row.labels) || row.version || "";

/** By key: the column's title, its value, and whether high values come first. */
const sorts = () => new Map([
  ["name", ["Benchmark", (row) => row.title]],
  ["hardware", ["Hardware", (row) => `${acceleratorOf(row)} ${row.devices}`]],
  ["version", ["Version", variantOf]],
  ["verdict", ["Verdict", severity]],
  ["change", ["Change", (row) => row.change, true]],
  ...headlineMetrics(site.series).map(([name, metric]) => [`metric.${name}`, [headingOf(metric), (row) => row.figures.get(name), true]]),
]);

function sorting() {
  const key = param("sort").replace(/^-/, "");
  return { key: sorts().has(key) ? key : "verdict", reversed: param("sort").startsWith("-") };
}

/** A series that its case has left is shown only where it is asked for. */
function chosenRows(matching) {
  const [verdict, mark, hardware] = ["verdict", "mark", "hardware"].map(param), onlyFormer = param("q") && [...matching].every((row) => row.verdict === "former");
  const { key, reversed } = sorting(), [, value, falling] = sorts().get(key), sign = Boolean(falling) === reversed ? 1 : -1;
  const order = (a, b) => (a == null || b == null ? (a == null) - (b == null) : sign * (typeof a === "string" ? byText(a, b) : a - b));
  return [...matching]
    .filter((row) => (verdict ? row.verdict === verdict : row.verdict !== "former" || mark || onlyFormer))
    .filter((row) => (!mark || row.marks.includes(mark)) && (!hardware || acceleratorOf(row) === hardware))
    .sort((a, b) => order(value(a), value(b)) || byText(a.title, b.title));
}

/** With the size of whatever moved, a first sign included. */
function verdictBadge(row) {
  const isSized = row.change != null && (row.verdict === "regressed" ? ["speed", row.figure].some((check) => row.failed.includes(check)) : row.verdict !== "unchanged");
  const other = row.failed.filter((check) => !["speed", "outcome", "silence"].includes(check)).join(", ");
  return badge(row.verdict, [row.verdict, other && `: ${other}`, isSized && ` ${percent(row.change)}`]);
}

/** Its rates and the user's own metrics, or else its step time. */
function tileFigures(row) {
  const told = headlineMetrics([row]), others = told.filter(([, metric]) => !metric.ofAStep);
  const one = ([name, metric], n) => [n > 0 && " · ", h("span", h("b", figure(metric, row.figures.get(name))), ` ${metric.title.startsWith(`${metric.unit} `) ? metric.unit : nameOf(metric)}`)];
  return told.length ? (others.length ? others : told).map(one) : "no figures";
}

/** `cell` holds its neighbours: where one has the same labels, the tile adds what else tells them apart. */
function tile(row, cell, name) {
  const twins = cell.filter((other) => variantOf(other) === variantOf(row));
  const traits = ["suite", ...site.workload, "devices", "trainer"]
    .filter((key) => row[key] != null && twins.some((other) => other[key] !== row[key])).map((key) => `${key} ${row[key]}`);
  const failed = row.outcome !== "ok", variant = dotted(name, variantOf(row), traits) || hardwareOf(row) || row.name;
  const remarks = dotted(
    failed && row.version && !variant.includes(row.version) && `on ${row.version}`,
    failed && row.good && `figures of ${day(row.good.time)}${row.good.version && row.good.version !== row.version ? `, on ${row.good.version}` : ""}`,
    site.now - row.time > OLD_RUN && `last run ${day(row.time)}`);
  return h(`a.tile.${STATES.get(row.verdict)[1]}`, { href: toSeries(row.key), title: dotted(row.title, hardwareOf(row)) },
    h("span.variant", variant), verdictBadge(row), h("span.figures", tileFigures(row)), trendOf(row),
    (row.marks.length > 0 || remarks) && h("span.remarks", markBadges(row), h("small", remarks)));
}

/** A column for each accelerator. More than three would not fit, so then each row has only its own. */
function grid(rows) {
  const columns = [...new Set(rows.map(acceleratorOf))].sort(byText);
  const cell = (own, name) => {
    const tiles = own.filter((row) => acceleratorOf(row) === name).map((row, i, neighbours) => tile(row, neighbours));
    return h(tiles.length ? "div.cell" : "div.cell.empty", h("h4", name), tiles);
  };
  const model = ([name, own]) => {
    const models = [...new Set(own.map((row) => row.model))].filter((each) => each && each !== name);
    return h("div.row", h("div", h("h3", name), h("small", models.join(", "))), columns.map((column) => cell(own, column)));
  };
  const box = h(columns.length > 3 ? "div.grid.flowing" : "div.grid", h("div.row.head", h("h4", "Benchmark"), columns.map((name) => h("h4", name))),
    [...groupBy(rows, (row) => row.name)].map(model));
  box.style.setProperty("--columns", columns.length);
  return box;
}

/** Where every benchmark has one series, a grid would be a single column. */
const looseTiles = (rows) => h("div.cell.loose", rows.map((row) => tile(row, [row], row.name)));

function seriesTable(rows, update) {
  const now = sorting(), metrics = headlineMetrics(site.series);
  const column = ([key, [title, , falling]]) => {
    const direction = key !== now.key ? null : Boolean(falling) === now.reversed ? "ascending" : "descending";
    function onclick() {
      update({ sort: key === now.key && !now.reversed ? `-${key}` : key });
      document.querySelector("th[aria-sort] button").focus();
    }
    return h(falling ? "th.right" : "th", { scope: "col", "aria-sort": direction }, h("button", { onclick }, title));
  };
  const cells = (row) => [
    seriesLink(row, row.name), hardwareOf(row), variantOf(row), badges(badge(row.verdict), markBadges(row)), percent(row.change),
    ...metrics.map(([name, metric]) => figure(row.metrics.get(name) ?? metric, row.figures.get(name))), trendOf(row),
  ];
  return table([...[...sorts()].map(column), "Trend"], rows.map(cells));
}

function allSeries() {
  const results = h("div.card.tight", { id: "results" }), shown = h("small", { role: "status" });
  const [judged, unjudged] = [(row) => VERDICTS.has(row.verdict), (row) => row.verdict === "unjudged"].map((is) => site.series.filter(is).length);
  const total = unjudged ? `${judged}, and ${unjudged} with only profiled runs` : judged;
  const tiles = groupBy(site.series, (row) => row.name).size === site.series.length ? looseTiles : grid;
  function update(changes) {
    remember(changes);
    const { rows: matching, refusal } = filtered(param("q")), rows = chosenRows(matching);
    const view = param("view") === "table" ? (some) => seriesTable(some, update) : tiles;
    const filters = FILTERS.map(param).filter(Boolean);
    const nothing = note(refusal || `No series matches ${filters.map((text) => `“${text}”`).join(" and ")}.`, " ", h("a", { href: "#/" }, "Show all"));
    fill(results, rows.length ? firstFew(rows, 400, view) : filters.length ? nothing : note("Every case was retired."));
    fill(shown, filters.length ? `${rows.length} shown` : total);
    sort.querySelector("select").value = sorting().key;
  }
  const sort = select("Sort by", [...sorts()].map(([key, [title]]) => [key, title]), sorting().key, (value) => update({ sort: value }));
  const marks = [...MARKS.keys()].filter((mark) => site.series.some((row) => row.marks.includes(mark)));
  const controls = h("div.controls",
    filterField(update),
    filterSelect("Verdict", "verdict", [...STATES.keys()].filter((state) => site.series.some((row) => row.verdict === state)), update),
    filterSelect("Marked", "mark", marks, update, "Any or none"),
    filterSelect("Hardware", "hardware", [...new Set(site.series.map(acceleratorOf))].sort(byText), update),
    sort,
    select("View", [["", "Grid"], ["table", "Table"]], param("view"), (view) => update({ view })));
  update({});
  return h([...FILTERS, "sort", "view"].some(param) ? "section.linked" : "section", h("h2", "All series ", shown), controls, results,
    note("Figures are those of the newest good run, and tokens/s are per device. A change of +5% is 5% slower or worse. A trend shows what has regressed, or else speed."));
}
