// The morning view: incidents, failed and silent cases, then every series.
"use strict";

const severity = (row) => [...STATES.keys()].indexOf(stateOf(row));
const variantOf = (row) => labelText(row.labels) || row.version;
const ofFigure = (name) => (row) => row.figures[name];

/** By key: the column's title, its value, and whether high values come first. */
const SORTS = new Map([
  ["name", ["Benchmark", (row) => row.title]],
  ["hardware", ["Hardware", (row) => `${acceleratorOf(row)} ${row.devices}`]],
  ["version", ["Version", variantOf]],
  ["verdict", ["Verdict", severity]],
  ["change", ["Change", (row) => row.change, true]],
  ["time", ["Step time", ofFigure("median"), true]],
  ["tokens", ["Tokens/s per device", ofFigure("tokens_per_second_per_device"), true]],
  ["mfu", ["MFU", ofFigure("mfu"), true]],
]);

function sorting() {
  const key = param("sort").replace(/^-/, "");
  return { key: SORTS.has(key) ? key : "verdict", reversed: param("sort").startsWith("-") };
}

function chosenRows() {
  const words = param("q").toLowerCase().split(/\s+/), state = param("verdict"), hardware = param("hardware");
  const text = (row) => dotted(row.title, row.model, row.suite, hardwareOf(row), variantOf(row), row.version).toLowerCase();
  const { key, reversed } = sorting(), [, value, falling] = SORTS.get(key), sign = Boolean(falling) === reversed ? 1 : -1;
  const order = (a, b) => (a == null || b == null ? (a == null) - (b == null) : sign * (typeof a === "string" ? byText(a, b) : a - b));
  return site.series
    .filter((row) => (!state || stateOf(row) === state) && (!hardware || acceleratorOf(row) === hardware))
    .filter((row) => words.every((word) => text(row).includes(word)))
    .sort((a, b) => order(value(a), value(b)) || byText(a.title, b.title));
}

/** `cell` holds its neighbours: where one has the same labels, the tile adds what else tells them apart. */
function tile(row, position, cell) {
  const twins = cell.filter((other) => variantOf(other) === variantOf(row));
  const traits = ["suite", "model", "devices", "global_batch_size", "sequence_length", "precision", "trainer"]
    .filter((key) => row[key] != null && twins.some((other) => other[key] !== row[key])).map((key) => `${key} ${row[key]}`);
  const state = stateOf(row), { median, tokens_per_second_per_device: rate, mfu } = row.figures;
  const moved = state === "improved" || (state === "regressed" && row.failed[0] === "speed");
  const main = rate != null ? [h("b", number(rate)), " tokens/s"] : median != null ? [h("b", inUnit(median, "s")), " a step"] : "no figures";
  return h(`a.tile.${STATES.get(state)[1]}`, { href: toSeries(row.key), title: dotted(row.title, hardwareOf(row)) },
    h("span.variant", dotted(variantOf(row), traits) || hardwareOf(row) || row.name),
    badge(state, moved ? `${state} ${percent(row.change)}` : state),
    h("span.figures", main, mfu != null && [" · ", h("b", inUnit(mfu, "fraction")), " MFU"]),
    sparkline(row));
}

/** A column for each accelerator. More than three would not fit, so then each row has only its own. */
function grid(rows) {
  const columns = [...new Set(rows.map(acceleratorOf))].sort(byText);
  const cell = (own, name) => {
    const tiles = own.filter((row) => acceleratorOf(row) === name).map(tile);
    return h(tiles.length ? "div.cell" : "div.cell.empty", h("h4", name), tiles);
  };
  const model = ([name, own]) => {
    const models = [...new Set(own.map((row) => row.model))].filter((each) => each && each !== name);
    return h("div.row", h("div", h("h3", name), h("small", models.join(", "))), columns.map((column) => cell(own, column)));
  };
  const box = h(columns.length > 3 ? "div.grid.flowing" : "div.grid", h("div.row.head", h("h4", "Benchmark"), columns.map((name) => h("h4", name))),
    [...groupBy(rows, (row) => row.name)].map(model));
  box.style.setProperty("--columns", columns.length);
  return h("div.scroll", box);
}

function seriesTable(rows, update) {
  const now = sorting();
  const column = ([key, [title, , falling]]) => {
    const direction = key !== now.key ? null : Boolean(falling) === now.reversed ? "ascending" : "descending";
    function onclick() {
      update({ sort: key === now.key && !now.reversed ? `-${key}` : key });
      document.querySelector("th[aria-sort] button").focus();
    }
    return h(falling ? "th.right" : "th", { scope: "col", "aria-sort": direction }, h("button", { onclick }, title));
  };
  const cells = (row) => [
    h("a", { href: toSeries(row.key) }, row.name), hardwareOf(row), variantOf(row), badge(stateOf(row)), percent(row.change),
    ...["median", "tokens_per_second_per_device", "mfu"].map((name) => figure(name, row.figures[name])), sparkline(row),
  ];
  return table([...[...SORTS].map(column), "Trend"], rows.map(cells));
}

function allSeries() {
  const results = h("div.card.tight", { id: "results" }), shown = h("small", { role: "status" });
  function update(changes) {
    remember(changes);
    const rows = chosenRows(), view = param("view") === "table" ? (some) => seriesTable(some, update) : grid;
    fill(results, rows.length ? firstFew(rows, 400, view) : note("No series matches these filters."));
    fill(shown, rows.length < site.series.length ? `${rows.length} of ${site.series.length}` : rows.length);
    sort.querySelector("select").value = sorting().key;
  }
  const filter = (title, name, values) =>
    select(title, [["", "All"], ...values.map((value) => [value, value])], param(name), (value) => update({ [name]: value }));
  const sort = select("Sort by", [...SORTS].map(([key, [title]]) => [key, title]), "", (value) => update({ sort: value }));
  const search = { type: "search", value: param("q"), placeholder: "Name, label or version", oninput: (event) => update({ q: event.target.value }) };
  const controls = h("div.controls",
    h("label.field.wide", h("span", "Filter"), h("input", search)),
    filter("Verdict", "verdict", [...STATES.keys()].filter((state) => site.series.some((row) => stateOf(row) === state))),
    filter("Hardware", "hardware", [...new Set(site.series.map(acceleratorOf))].sort(byText)),
    sort,
    select("View", [["", "Grid"], ["table", "Table"]], param("view"), (view) => update({ view })));
  update({});
  return h("section", h("h2", "All series ", shown), controls, results,
    note("Figures are per device, from the newest good run. Changes and trends are in step time: up is slower."));
}

function overviewPage() {
  const states = groupBy(site.series, stateOf), { incidents } = site;
  const failed = states.get("failed") ?? [], silent = states.get("silent") ?? [];
  const judged = states.has("unchanged") || states.has("improved");
  const title = present([
    incidents.length > 0 && count(incidents.length, "open incident"),
    failed.length > 0 && `${count(failed.length, "case")} failing`,
    silent.length > 0 && `${silent.length} silent`,
  ]).join(", ") || (judged ? "No regressions" : "No verdict yet");
  const newest = site.series.reduce((a, b) => (b.time > a.time ? b : a));
  const branch = newest.branch && (newest.base ? `${newest.branch} against ${newest.base}` : `branch ${newest.branch}`);
  const tally = [...STATES.keys()].filter((state) => states.has(state)).map((state) => badge(state, `${states.get(state).length} ${state}`));
  return [
    heading(title, dotted([...new Set(site.series.map((row) => row.suite))], branch, `newest run ${moment(newest.time)}`), tally),
    site.warnings.map((text) => h("p.warning", capital(text))),
    incidents.length > 0 && h("section", h("h2", "Open incidents"), firstFew(incidents, 4, (some) => some.map(incidentCard))),
    failed.length + silent.length > 0 && h("section", h("h2", "Failed and silent"), troubleList([...failed, ...silent])),
    allSeries(),
  ];
}
