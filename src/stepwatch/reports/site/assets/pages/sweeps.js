// Benchmarks that ran in several configurations: the best one, and scaling efficiency.
"use strict";

const UNRANKED = { alone: "no rival of its size", unlike: "not ranked: other or unknown work", old: "not ranked: too old", untold: "no figure" };
const meter = (share) => h("span.meter", h("span", { style: { width: `${Math.min(share, 1) * 100}%` } }));

function standingOf({ standing, share, outcome }) {
  if (standing === "best") return h("span.badge.good", "★ best");
  if (standing === "failed") return outcomeBadge(outcome);
  return share == null ? h("small", UNRANKED[standing]) : [percent(share - 1), standing === "tied" && h("small", " within noise")];
}

function rankingTable(sweep, metric) {
  const cells = (place) => {
    const row = site.byKey.get(place.key), isCurrent = place.standing !== "failed";
    return [seriesLink(row, labelText(place.labels) || row.title), hardwareOf(row), h("span.date", day(place.time)), figure(metric, isCurrent ? place.value : null),
      place.share != null && meter(place.share), standingOf(place)];
  };
  const headings = ["Configuration", "Hardware", "Measured", `>${headingOf(metric)}`, "", "Against the best"];
  const needsWork = metric.ofAStep && sweep.places.some(({ standing }) => standing === "unlike");
  return h("div.ranking", firstFew(sweep.places, 24, (some) => table(headings, some.map(cells))),
    needsWork && note("These runs tell no rate, and a shorter step may only be a smaller one. To rank them, log ", h("code", "tokens"), " or ", h("code", "samples"),
      ", or give the benchmark's global_batch_size and sequence_length as ", h("code", "facts"), "."));
}

function scalingPart(curves, metric) {
  const { x, columns } = aligned(curves.map(({ points }) => [points.map((each) => each.size), points]));
  const { unit } = curves[0], names = curves.map((curve) => labelText(curve.labels) || "Efficiency");
  const shares = columns.map((points) => points.map((point) => point?.efficiency ?? null));
  const entry = (point) => (point?.outcome ? outcomeBadge(point.outcome) : inUnit(point?.efficiency, "fraction"));
  const tip = ({ i }) => [h("small", `${unit}: ${x[i]}`), shares.map((column, n) => h("p", `${names[n]}: ${inUnit(column[i], "fraction")}`))];
  const places = x.map((size, i) => i), xAxis = { splits: () => places, values: () => x.map(String) };
  const moved = curves.filter(({ base }) => base !== x[0])
    .map(({ labels, base }) => h("p.warning", `${labelText(labels) || "This"} has no figure at ${unit} ${x[0]}, so its 100% is at ${unit} ${base}.`));
  return h("div.scaling", h("h4", "Scaling efficiency"),
    h("div.columns",
      h("div", chart({ title: "Scaling efficiency", x: places, xAxis, xLabel: unit, unit: "fraction", margin: 0.05, byX: true, tip, lines: shares.map((column, n) => line(n, names[n], column)) })),
      table([`<${capital(unit)}`, ...names.map((name) => `>${name}`)], x.map((size, i) => [size, ...columns.map((points) => entry(points[i]))]))),
    moved, note(`A device's ${metric.unit}, as a share of that at the smallest size. 100% is linear scaling.`));
}

async function sweepsPage() {
  const rowOf = (sweep) => site.byKey.get(sweep.places[0].key);
  const sweepCard = (sweep) => {
    const row = rowOf(sweep), metric = sweep.places.map(({ key }) => site.byKey.get(key).metrics.get(sweep.metric)).find(Boolean);
    return card([row.name, " ", h("small", dotted(row.model !== row.name && row.model, acceleratorOf(row)))],
      sweep.scaling.length > 0 && scalingPart(sweep.scaling, metric), rankingTable(sweep, metric));
  };
  const sweeps = (await load("sweeps")).slice().sort((a, b) => b.scaling.length - a.scaling.length || byText(rowOf(a).title, rowOf(b).title));
  return [
    heading("Sweeps", "The configurations of each benchmark. Each is ranked among those that do like work on as many devices."),
    sweeps.length ? firstFew(sweeps, 20, (some) => some.map(sweepCard))
      : card(null, note("No benchmark has runs in several configurations. Give one a matrix, such as ", h("code", "matrix: {batch: [8, 16]}"), ".")),
  ];
}
