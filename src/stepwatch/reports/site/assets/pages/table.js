// The results table. Its layouts and figures are those of `stepwatch table`.
"use strict";

const columnName = (column) => column || "unknown";
const rowName = (row) => JSON.stringify(row.keys);

/** The entry to hold one against: that of another column in its row, or its own on an earlier date. */
function counterpart(data, layout, row, place, [kind, value]) {
  if (kind === "column") return row.cells[layout.columns.indexOf(value)];
  const earlier = data.tables.find((each) => each.rowKey === layout.rowKey && each.date === value);
  const entries = (some) => some.map((each) => each.cells[earlier.columns.indexOf(layout.columns[place])]).filter(Boolean);
  const isSameSeries = ([cell]) => data.cells[cell].series === data.cells[row.cells[place][0]].series;
  return earlier && (entries(earlier.rows).find(isSameSeries) ?? entries(earlier.rows.filter((each) => rowName(each) === rowName(row)))[0]);
}

/** Text, and a remark where there is no ratio. */
function ratioOf(cell, other, metric, at) {
  const [own, theirs] = [cell, other].map((each) => each.values[at]);
  if (theirs == null) return [];
  if (metric.ofAStep && cell.work !== other.work) return [null, "no ratio, since the two do different work in a step: go by a rate"];
  if (own <= 0 || theirs <= 0) return [null, "no ratio, since a figure is zero or below"];
  const hasInterval = cell.radii[at] != null && other.radii[at] != null && !(cell.series === other.series && cell.time === other.time);
  const radius = hasInterval && (own / theirs) * Math.hypot(cell.radii[at] / own, other.radii[at] / theirs);
  return [`${(own / theirs).toFixed(3)}×${hasInterval ? ` ±${radius.toFixed(3)}` : ""}`];
}

function radiusText(metric, value, radius) {
  if (radius == null) return "";
  return ` ±${value <= 0 ? figure(metric, radius, 2) : metric.unit === "fraction" ? (radius * 100).toFixed(1) : `${((radius / value) * 100).toFixed(1)}%`}`;
}

function resultsTable(data, layout, name, against) {
  const metric = data.metrics[name], at = Object.keys(data.metrics).indexOf(name), notes = [], matches = rowFilter(param("q"));
  const isShown = (entry) => entry && matches(site.byKey.get(data.cells[entry[0]].series));
  const mark = (text) => h("sup", { title: text }, notes.indexOf(text) + 1 || notes.push(text));
  function content(row, entry, place) {
    if (!isShown(entry)) return UNKNOWN;
    const [index, ...caveats] = entry, cell = data.cells[index], value = cell.values[at], other = against && value != null && counterpart(data, layout, row, place, against);
    const [ratio, remark] = other ? ratioOf(cell, data.cells[other[0]], metric, at) : [];
    const works = new Set(row.cells.filter(isShown).map(([each]) => data.cells[each]).filter((each) => each.runs).map((each) => each.work));
    const remarks = present([caveats, remark,
      cell.apart?.[at] != null && `its newest night lies apart, at ${figure(metric, cell.apart[at])}, and is left out`,
      metric.ofAStep && works.size > 1 && "the cells of this row do different work in a step: compare them by a rate"]);
    const shown = value == null && !cell.runs ? outcomeBadge(cell.outcome) : [h("b", figure(metric, value)), h("small", radiusText(metric, value, cell.radii[at]))];
    return [remarks.map(mark), " ", h("a.result", { href: toSeries(cell.series), title: dotted(count(cell.runs, "run"), `up to ${day(cell.time)}`) }, shown), ratio && h("p.note", ratio)];
  }
  const rows = layout.rows.filter((row) => row.cells.some(isShown)), keys = layout.keys.filter((key) => rows.some((row) => Object.hasOwn(row.keys, key)));
  const cells = (row) => [...keys.map((key) => (Object.hasOwn(row.keys, key) ? row.keys[key] : "")), ...row.cells.map((entry, place) => content(row, entry, place))];
  if (!rows.length) return note("No series matches this filter.");
  return [table([...keys.map((key) => `<${key}`), ...layout.columns.map((column) => `>${columnName(column)}`)], rows.map(cells)),
    h("ol.footnotes", notes.map((text) => h("li", capital(text))))];
}

function tableCommand(layout, columnKey, name, against) {
  const other = against && (against[0] === "date" ? `until=${against[1]}` : columnKey === "version" ? against[1].replace(" ", "=") : `${columnKey}=${against[1]}`);
  const words = [layout.date && `until=${layout.date}`, "--rows", layout.rowKey, "--columns", columnKey, "--metric", name, other && ["--against", other], "--format", "markdown"];
  return `stepwatch table ${present(words).map(shellWord).join(" ")}`;
}

async function tablePage() {
  if (!site.tables.length) return heading("Results", "This report has no runs that a table could rest on.");
  const columnKey = site.tables.includes(param("columns")) ? param("columns") : site.tables[0], data = await load(`table-${site.tables.indexOf(columnKey)}`);
  const ofRows = data.tables.filter((each) => each.rowKey === param("rows")), layouts = ofRows.length ? ofRows : data.tables.filter((each) => each.rowKey === data.tables[0].rowKey);
  const layout = layouts.find((each) => each.date === param("until")) ?? layouts[0];
  const name = Object.hasOwn(data.metrics, param("metric")) ? param("metric") : data.usual, metric = data.metrics[name];
  const others = [
    ...(layout.columns.length > 1 ? layout.columns.map((column) => [`column:${column}`, columnName(column)]) : []),
    ...layouts.slice(layouts.indexOf(layout) + 1).map(({ date }) => [`date:${date}`, date]),
  ];
  const chosen = others.some(([value]) => value === param("against")) ? param("against") : "", against = chosen && chosen.split(/:(.*)/s);
  const results = h("div.card.tight", { id: "results" }), plain = (values) => values.map((value) => [value, value]);
  function update(changes) {
    remember(changes);
    fill(results, resultsTable(data, layout, name, against));
  }
  update({});
  return [
    heading(`${headingOf(metric)} by ${columnKey}`, `${capital(metric.better)} is better. A cell is the newest level of one series, and ± is its 95% interval.`),
    h("div.controls", filterField(update),
      select("Metric", Object.entries(data.metrics).map(([key, { title }]) => [key, title]), name, (value) => choose({ metric: value })),
      select("Rows", plain([...new Set(data.tables.map((each) => each.rowKey))]), layout.rowKey, (rows) => choose({ rows })),
      select("Columns", plain(site.tables), columnKey, (columns) => choose({ columns, against: "" })),
      select("As of", layouts.map(({ date }) => [date, date || "The newest run"]), layout.date, (until) => choose({ until })),
      select("Against", [["", "Nothing"], ...others], chosen, (value) => choose({ against: value }))),
    results,
    (layout.date || against[0] === "date") && note("The intervals of an earlier day go by all that is known now of a series' noise. The command goes by what was known then."),
    card("As Markdown or CSV, for any other date or key", commandBox(tableCommand(layout, columnKey, name, against))),
  ];
}
