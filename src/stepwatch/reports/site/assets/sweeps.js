// Benchmarks that ran in several configurations: the best one, and scaling efficiency.
"use strict";

const configurationLink = (row) => h("a", { href: toSeries(row.key) }, labelText(row.labels) || row.title);
const meter = (share) => h("span.meter", h("span", { style: { width: `${Math.min(share, 1) * 100}%` } }));

function rankingTable(sweep) {
  const rateOf = ({ key }) => site.byKey.get(key).figures[sweep.figure];
  const fastest = Math.max(...sweep.rankings.map(([best]) => rateOf(best)));
  const ranked = sweep.rankings.flatMap((ranking) => ranking.map(({ key, share, tied }, place) => {
    const row = site.byKey.get(key);
    const remark = ranking.length + sweep.unranked.length < 2 ? UNKNOWN : place === 0 ? h("span.badge.good", "★ best") : [percent(share - 1), tied && h("small", " within noise")];
    return [configurationLink(row), hardwareOf(row), figure(sweep.figure, row.figures[sweep.figure]), figure("mfu", row.figures.mfu), meter(share * (sweep.figure === "median" ? 1 : rateOf(ranking[0]) / fastest)), remark];
  }));
  const unranked = sweep.unranked.map((key) => site.byKey.get(key))
    .map((row) => [configurationLink(row), hardwareOf(row), UNKNOWN, UNKNOWN, "", row.outcome === "ok" ? "no figure" : outcomeBadge(row.outcome)]);
  const headings = ["Configuration", "Hardware", `>${capital(site.figures[sweep.figure].title)}`, ">MFU", "", "Against the best"];
  return h("div.ranking", firstFew([...ranked, ...unranked], 12, (some) => table(headings, some)));
}

function scalingPart(curves) {
  const { x, columns } = aligned(curves.map(({ points }) => [points.map((each) => each.size), points.map((each) => each.efficiency)]));
  const { unit } = curves[0], names = curves.map((curve) => labelText(curve.labels) || "Efficiency");
  const tip = (i) => [h("small", `${unit}: ${x[i]}`), columns.map((column, n) => h("p", `${names[n]}: ${inUnit(column[i], "fraction")}`))];
  const places = x.map((size, i) => i), xAxis = { splits: () => places, values: () => x.map(String) };
  return h("div.scaling", h("h4", "Scaling efficiency"),
    h("div.columns",
      h("div", chart({ title: "Scaling efficiency", x: places, xAxis, xLabel: unit, unit: "fraction", margin: 0.05, tip, lines: columns.map((column, n) => line(n, names[n], column)) })),
      table([capital(unit), ...names.map((name) => `>${name}`)], x.map((size, i) => [size, ...columns.map((column) => inUnit(column[i], "fraction"))]))),
    note("Tokens/s per device, as a share of that at the smallest size. 100% is linear scaling."));
}

function sweepsPage() {
  const sweepCard = (sweep) => {
    const row = site.byKey.get(sweep.rankings[0][0].key);
    const scaling = [...groupBy(sweep.scaling, (curve) => curve.unit).values()].map(scalingPart);
    return card([row.name, " ", h("small", acceleratorOf(row))], scaling, rankingTable(sweep));
  };
  const nameOf = (sweep) => site.byKey.get(sweep.rankings[0][0].key).title;
  const sweeps = site.sweeps.slice().sort((a, b) => b.scaling.length - a.scaling.length || byText(nameOf(a), nameOf(b)));
  return [
    heading("Sweeps", "The configurations of each benchmark, by their newest runs. Each is ranked among those with as many devices."),
    sweeps.length ? sweeps.map(sweepCard) : card(null, note("No benchmark has good runs in several configurations. Give one a matrix, such as ", h("code", "matrix: {batch: [8, 16]}"), ".")),
  ];
}
