// The charts of a run: step times, their distribution, its curves and its ranks.
"use strict";

/** A step with several kinds gets the sign of the first. */
const STEP_SIGNS = new Map([
  ["warm-up", ["○", "warn"]],
  ["profiled", ["□", "muted"]],
  ["checkpoint", ["■", "good"]],
  ["evaluation", ["◆", "line3"]],
  ["outlier", ["▲", "bad"]],
  ["shared", ["⇄", "line1", "shares its time with a neighbour"]],
  ["restart", ["↻", "text"]],
]);
const kindText = (kind) => STEP_SIGNS.get(kind)[2] ?? kind;

function settledSeconds({ step, seconds, marks }) {
  const out = new Set([...(marks["warm-up"] ?? []), ...(marks.profiled ?? [])]);
  return seconds.map((value, i) => (out.has(step[i]) ? null : value));
}

function stepsCard(steps) {
  if (!steps.seconds.some((seconds) => seconds != null)) return null;
  const settled = settledSeconds(steps), anySettled = settled.some((seconds) => seconds != null), counted = new Map(steps.counted);
  const marked = [...STEP_SIGNS.keys()].filter((kind) => steps.marks[kind]).map((kind) => [kind, new Set(steps.marks[kind])]);
  const kindsAt = steps.step.map((step) => marked.filter(([, own]) => own.has(step)).map(([kind]) => kind));
  const marks = marked.map(([kind]) => {
    const values = kindsAt.map((kinds, i) => (kind === "restart" ? (kinds.includes(kind) ? AT_THE_FOOT : null) : kinds[0] === kind ? steps.seconds[i] : null));
    return signs(...STEP_SIGNS.get(kind).slice(0, 2), `${kindText(kind)} (${number(steps.totals[kind], 1)})`, values, { auto: !anySettled && kind !== "restart" });
  });
  const tip = ({ i }) => [
    h("small", `step ${number(steps.step[i], 1)}`), h("strong", inUnit(steps.seconds[i], "s")), h("p", dotted(kindsAt[i].map(kindText))),
    counted.has(steps.step[i]) && h("p", `counted as ${inUnit(counted.get(steps.step[i]), "s")}`),
  ];
  const slowest = Math.max(0, ...steps.seconds.filter((seconds, i) => kindsAt[i].includes("warm-up")));
  return card("Step time",
    chart({ title: "Time of each step", x: steps.step, xLabel: "step", unit: "s", height: 300, zoom: "zoom", lines: [line(0, "step time", settled), ...marks], tip }),
    note("Steps are drawn as logged. ",
      slowest > 0 && anySettled && `Warm-up is left out of the figures and the scale; its slowest step took ${inUnit(slowest, "s")}. `,
      steps.step.length < steps.count && `Of ${count(steps.count, "step")}, the slowest and fastest of each stretch are drawn.`));
}

/** The outliers, and the steps that the figures count otherwise than they were logged. Slowest first. */
function unusualStepsCard(steps) {
  const logged = new Map(steps.step.map((step, i) => [step, steps.seconds[i]])), counted = new Map(steps.counted);
  const outliers = new Map(steps.outliers.map(([step, seconds, cause]) => [step, { seconds, cause }]));
  const event = (step) => ["checkpoint", "evaluation"].find((kind) => steps.marks[kind]?.includes(step));
  function cells(step) {
    const outlier = outliers.get(step), cause = outlier?.cause ?? event(step);
    const causes = present([outlier && "outlier", cause, counted.has(step) && kindText("shared")]);
    const unexplained = outlier && causes.length === 1 && ", of which the log tells no cause";
    return [number(step, 1), inUnit(logged.get(step), "s"), inUnit(outlier?.seconds ?? counted.get(step), "s"), [causes.join(", "), unexplained]];
  }
  const unusual = [...new Set([...outliers.keys(), ...counted.keys()])].sort((a, b) => logged.get(b) - logged.get(a));
  return unusual.length > 0 && card("Unusual steps",
    firstFew(unusual, 6, (some) => table(["Step", ">Logged", ">Counted", "Cause"], some.map(cells))),
    counted.size > 0 && note("A trainer that does not wait for the device logs one step as almost nothing, and its neighbour as too long. ",
      "The figures give the short one its time back, so their maximum can be below the chart's. The total is the same."),
    outliers.size > 0 && note("Outliers stay in the figures, and are left out of the bars of the distribution."));
}

/** The six statistics, which every run keeps, and their histogram where it has its steps. */
function distributionCard(run, histogram) {
  const statistics = [...run.series.row.metrics].filter(([name, metric]) => metric.statistic && run.figures.has(name));
  statistics.sort(([, a], [, b]) => site.statistics.indexOf(a.statistic) - site.statistics.indexOf(b.statistic));
  const [low, width, counts] = histogram ?? [0, 0, []], middles = counts.map((_, i) => low + (i + 0.5) * width);
  const tip = ({ i }) => [h("small", `about ${inUnit(middles[i], "s")}`), h("strong", count(counts[i], "step"))];
  return statistics.length > 0 && card("Distribution",
    histogram && chart({ title: "Distribution of step times", x: middles, xUnit: "s", unit: "count", margin: 0.7 / middles.length, height: 190, range: fromZero, byX: true, lines: [bars("steps", counts)], tip }),
    table(statistics.map(([, metric]) => `>${metric.statistic}`), [statistics.map(([name, metric]) => figure(metric, run.figures.get(name)))]));
}

const LOSS = { title: "Loss", unit: "" };
const curveOf = (steps, name) => (Object.hasOwn(steps.curves, name) ? [steps.curves[name].step ?? steps.step, steps.curves[name].value] : [[], []]);

/** Curves over step numbers, given as [label, steps, values]. */
function curvesCard(metric, curves, ...more) {
  const { x, columns } = aligned(curves.map(([, ...pair]) => pair));
  const value = (column, n, i) => column[i] != null && h("strong", curves.length > 1 && `${curves[n][0]}  `, figure(metric, column[i], 5));
  const tip = ({ i }) => [h("small", `step ${number(x[i], 1)}`), columns.map((column, n) => value(column, n, i))];
  const lines = columns.map((column, n) => line(n, curves[n][0], column)), isDrawn = columns.some((column) => column.some((each) => each != null));
  return (isDrawn || present(more).length > 0) &&
    card(metric.title, isDrawn && chart({ title: metric.title, x, unit: metric.unit, xLabel: "step", byX: true, tip, lines }), more);
}

/** A card for the loss, and one for each metric that the step lines give. `sides` holds [label, details]. */
function curveCards(row, sides) {
  const names = new Set(["loss", ...sides.flatMap(([, steps]) => Object.keys(steps.curves))]);
  const broke = sides.filter(([, steps]) => steps.lossBrokeAt != null)
    .map(([label, steps]) => h("p.warning", `The loss${sides.length > 1 ? ` of ${label}` : ""} is first not finite at step ${number(steps.lossBrokeAt, 1)}.`));
  return [...names].map((name) => curvesCard(name === "loss" ? LOSS : row.metrics.get(name) ?? { title: name, unit: "" },
    sides.map(([label, steps]) => [label, ...curveOf(steps, name)]), name === "loss" && broke));
}

function ranksCard(facts) {
  const parts = facts.get("rank_parts"), byOwnTime = Array.isArray(parts?.waiting);
  const ranks = byOwnTime
    ? parts.rank.map((rank, at) => [rank, parts.compute[at] + (parts.input?.[at] ?? 0)])
    : Object.entries(facts.get("rank_seconds") ?? {}).map(([rank, seconds]) => [Number(rank), seconds]);
  if (ranks.length < 2) return null;
  const usual = ranks.map(([, seconds]) => seconds).sort((a, b) => a - b)[Math.floor((ranks.length - 1) / 2)];
  const lag = ranks.map(([, seconds]) => (usual ? seconds / usual - 1 : 0));
  const tip = ({ i }) => [h("small", `rank ${ranks[i][0]}`), h("strong", inUnit(ranks[i][1], "s")), h("p", percent(lag[i]))];
  const range = (plot, low, high) => [Math.min(low * 1.1, -0.005), Math.max(high * 1.1, 0.02)];
  return card("Lag of each rank",
    chart({ title: "Lag of each rank", x: ranks.map(([rank]) => rank), xLabel: "rank", xAxis: { space: 30 }, unit: "fraction", margin: 0.7 / (ranks.length - 1), range, byX: true, lines: [bars("lag", lag)], tip }),
    note(byOwnTime ? "Time outside collectives" : "Median step time", " against the typical rank's. ", facts.has("lagging_rank") ? `Rank ${facts.get("lagging_rank")} lags.` : "No rank lags."));
}
