// The results table. Its layouts and figures are those of `stepwatch table`.
"use strict";

const columnName = (column) => column || "unknown";

function radiusText(metric, value, radius) {
  if (radius == null) return "";
  return ` ±${value <= 0 ? figure(metric, radius, 2) : metric.unit === "fraction" ? (radius * 100).toFixed(1) : `${((radius / value) * 100).toFixed(1)}%`}`;
}

function resultsTable(data, layout, name, against, { rows: matching, refusal }) {
  const metric = data.metrics[name], at = Object.keys(data.metrics).indexOf(name), notes = [], held = against?.metrics[name];
  const places = new Map(against?.cells.map((cell, place) => [cell, place]));
  const isShown = (entry) => entry && matching.has(site.byKey.get(data.cells[entry[0]].series));
  const marks = (texts) => texts.map((text) => notes.indexOf(text) + 1 || notes.push(text)).sort((a, b) => a - b).map((n) => h("sup", { title: notes[n - 1] }, `[${n}]`));
  function content(row, entry) {
    if (!isShown(entry)) return UNKNOWN;
    const [index, ...caveats] = entry, cell = data.cells[index], value = cell.values[at];
    const remarks = present([caveats, cell.notes[at], held?.remarks[places.get(index)], metric.ofAStep && row.noteOnSteps]);
    const shown = value == null && !cell.runs ? outcomeBadge(cell.outcome) : [h("b", figure(metric, value)), h("small", radiusText(metric, value, cell.radii[at]))];
    return [marks(remarks), " ", h("a.result", { href: toSeries(cell.series), title: dotted(count(cell.runs, "run"), `up to ${day(cell.time)}`) }, shown),
      note(held?.ratios[places.get(index)])];
  }
  const rows = layout.rows.filter((row) => row.cells.some(isShown)), keys = layout.keys.filter((key) => rows.some((row) => Object.hasOwn(row.keys, key)));
  const cells = (row) => [...keys.map((key) => (Object.hasOwn(row.keys, key) ? row.keys[key] : "")), ...row.cells.map((entry) => content(row, entry))];
  if (!rows.length) return note(refusal || "No series matches this filter.");
  const isWhole = layout.rows.every((row) => row.cells.every((entry) => !entry || isShown(entry)));
  const overall = held && isWhole ? [[...keys.map((key, n) => !n && h("b", "overall")), ...held.overall.map(([ratio, score]) => [h("b", ratio ?? UNKNOWN), note(score)])]] : [];
  return [table([...keys.map((key) => `<${key}`), ...layout.columns.map((column) => `>${columnName(column)}`)], [...rows.map(cells), ...overall]),
    h("ol.footnotes", notes.map((text) => h("li", capital(text)))),
    held && !isWhole && note("The command below gives the overall ratio of these rows.")];
}

/** The filter as terms of a selection. Where the command would read it otherwise, they name each series that is shown. */
function filterTerms(data, layout, { rows, byIncident }) {
  const terms = termsIn(param("q")), isOfSeries = (term) => (keyOf(term) ? site.series.every((row) => keyOf(term) in row.labels || ["accelerator", "devices", ...site.workload].includes(keyOf(term))) : isName(term));
  const isAlone = site.tableSelection.every((term) => term.startsWith("branch="));
  if (!terms.length || (isAlone && !byIncident && terms.every(isOfSeries))) return terms;
  const shown = layout.rows.flatMap((row) => present(row.cells.map((entry) => entry && data.cells[entry[0]]))).filter((cell) => rows.has(site.byKey.get(cell.series)));
  return [...new Set(shown.map((cell) => `series=${cell.stored}`))];
}

function tableCommand(layout, columnKey, name, against, terms) {
  const until = layout.date || site.until;
  const words = [site.tableSelection, terms, until && `until=${until}`, "--rows", layout.rowKey, "--columns", columnKey, "--metric", name,
    against && ["--against", against.selection], "--format", "markdown"];
  return `stepwatch table ${present(words).map(shellWord).join(" ")}`;
}

async function tablePage() {
  if (!site.tables.length) return heading("Results", "This report has no runs that a table could rest on.");
  const columnKey = site.tables.includes(param("columns")) ? param("columns") : site.tables[0], data = await load(`table-${site.tables.indexOf(columnKey)}`);
  const ofRows = data.tables.filter((each) => each.rowKey === param("rows")), layouts = ofRows.length ? ofRows : data.tables.filter((each) => each.rowKey === data.tables[0].rowKey);
  const layout = layouts.find((each) => each.date === param("until")) ?? layouts[0];
  const name = Object.hasOwn(data.metrics, param("metric")) ? param("metric") : data.usual, metric = data.metrics[name];
  const against = layout.against.find((each) => each.name === param("against")), command = h("div");
  const results = h("div.card.tight", { id: "results" }), plain = (values) => values.map((value) => [value, value]);
  function update(changes) {
    remember(changes);
    const found = filtered(param("q"));
    fill(results, resultsTable(data, layout, name, against, found));
    fill(command, found.rows.size > 0 && commandBox(tableCommand(layout, columnKey, name, against, filterTerms(data, layout, found))));
  }
  update({});
  return [
    heading(`${headingOf(metric)} by ${columnKey}`, `${capital(metric.better)} is better. A cell is the newest level of one series, and ± is its 95% interval.`),
    h("div.controls", filterField(update),
      select("Metric", Object.entries(data.metrics).map(([key, { title }]) => [key, title]), name, (value) => choose({ metric: value })),
      select("Rows", plain([...new Set(data.tables.map((each) => each.rowKey))]), layout.rowKey, (rows) => choose({ rows })),
      select("Columns", plain(site.tables), columnKey, (columns) => choose({ columns, against: "" })),
      select("As of", layouts.map(({ date }) => [date, date || "Now"]), layout.date, (until) => choose({ until })),
      layout.against.length > 0 &&
        select("Against", [["", "Nothing"], ...layout.against.map((each) => [each.name, each.title])], against?.name ?? "", (value) => choose({ against: value }))),
    results,
    (layout.date || against?.name.startsWith("date:")) && note("The intervals of an earlier day go by all that is known now of a series' noise. The command goes by what was known then."),
    card("As Markdown or CSV, for any other date or key", command),
  ];
}
