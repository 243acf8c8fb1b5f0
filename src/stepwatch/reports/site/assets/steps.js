// The charts of a run: step times, their distribution, loss and ranks.
"use strict";

const MARKS = new Map([
  ["warm-up", ["○", "warn"]],
  ["profiled", ["□", "muted"]],
  ["outlier", ["▲", "bad"]],
  ["checkpoint", ["■", "good"]],
  ["evaluation", ["◆", "line3"]],
  ["restart", ["↻", "text"]],
]);
const leftOut = (kind) => kind === "warm-up" || kind === "profiled";

function settledSeconds(steps) {
  const out = new Set(Object.entries(steps.marks).flatMap(([kind, rows]) => (leftOut(kind) ? rows : [])));
  return steps.seconds.map((seconds, i) => (out.has(i) ? null : seconds));
}

function stepsCard(steps) {
  if (!steps.seconds.some((seconds) => seconds != null)) return null;
  const settled = settledSeconds(steps), anySettled = settled.some((seconds) => seconds != null);
  const marked = [...MARKS].filter(([kind]) => steps.marks[kind]).map(([kind, look]) => [kind, look, new Set(steps.marks[kind])]);
  const marks = marked.map(([kind, [sign, tone], rows]) => {
    // An outlier with a known cause gets the sign of that cause.
    const explained = (i) => kind === "outlier" && marked.some(([other, , own]) => other !== kind && own.has(i));
    const values = steps.seconds.map((seconds, i) => (rows.has(i) && !explained(i) ? (kind === "restart" ? AT_THE_FOOT : seconds) : null));
    return signs(sign, tone, `${kind} (${number(steps.totals[kind], 1)})`, values, { auto: !anySettled && kind !== "restart" });
  });
  const tip = (i) => [
    h("small", `step ${number(steps.step[i], 1)}`), h("strong", inUnit(steps.seconds[i], "s")),
    h("p", dotted(marked.filter(([, , rows]) => rows.has(i)).map(([kind]) => kind))),
  ];
  const slowest = Math.max(0, ...(steps.marks["warm-up"] ?? []).map((i) => steps.seconds[i]));
  return card("Step time",
    chart({ title: "Time of each step", x: steps.step, xLabel: "step", unit: "s", height: 300, lines: [line(0, "step time", settled), ...marks], tip }),
    note("Steps are drawn as logged. ",
      slowest > 0 && anySettled && `Warm-up is left out of the figures and the scale; its slowest step took ${inUnit(slowest, "s")}. `,
      steps.step.length < steps.count && `Of ${count(steps.count, "step")}, the slowest and fastest of each stretch are drawn.`));
}

function distributionCard(run, { histogram, totals }) {
  if (!histogram) return null;
  const names = ["min", "q25", "median", "mean", "q75", "max"], { middles, counts } = histogram;
  const tip = (i) => [h("small", `about ${inUnit(middles[i], "s")}`), h("strong", count(counts[i], "step"))];
  return card("Distribution",
    chart({ title: "Distribution of step times", x: middles, xUnit: "s", unit: "count", margin: 0.7 / middles.length, height: 190, range: fromZero, lines: [bars("steps", counts)], tip }),
    table(names.map((name) => `>${name}`), [names.map((name) => figure(name, run.figures[name]))]),
    totals.outlier > 0 && note(`The figures include ${count(totals.outlier, "outlier")}, and the bars do not.`));
}

/** Curves over step numbers, given as [label, steps, values]. */
function curvesChart(title, unit, curves) {
  const { x, columns } = aligned(curves.map(([, ...pair]) => pair));
  const value = (column, n, i) => column[i] != null && h("strong", curves.length > 1 && `${curves[n][0]}  `, inUnit(column[i], unit, 5));
  const tip = (i) => [h("small", `step ${number(x[i], 1)}`), columns.map((column, n) => value(column, n, i))];
  return x.length > 0 && chart({ title, x, unit, xLabel: "step", tip, lines: columns.map((column, n) => line(n, curves[n][0], column)) });
}

function lossCard({ loss, lossBrokeAt }) {
  const broke = lossBrokeAt != null && h("p.warning", `The loss is first not finite at step ${number(lossBrokeAt, 1)}.`);
  return (loss.step.length > 0 || broke) && card("Loss", curvesChart("Loss", "", [["loss", loss.step, loss.value]]), broke);
}

function ranksCard(facts) {
  const ranks = Object.entries(facts.get("rank_seconds") ?? {}).map(([rank, seconds]) => [Number(rank), seconds]);
  if (ranks.length < 2) return null;
  const usual = ranks.map(([, seconds]) => seconds).sort((a, b) => a - b)[Math.floor((ranks.length - 1) / 2)];
  const lag = ranks.map(([, seconds]) => (usual ? seconds / usual - 1 : 0));
  const tip = (i) => [h("small", `rank ${ranks[i][0]}`), h("strong", inUnit(ranks[i][1], "s")), h("p", percent(lag[i]))];
  const range = (plot, low, high) => [Math.min(low * 1.1, -0.005), Math.max(high * 1.1, 0.02)];
  return card("Lag of each rank",
    chart({ title: "Lag of each rank", x: ranks.map(([rank]) => rank), xLabel: "rank", xAxis: { space: 30 }, unit: "fraction", margin: 0.7 / (ranks.length - 1), range, lines: [bars("lag", lag)], tip }),
    note("Median step time against the typical rank's. ", facts.has("lagging_rank") ? `Rank ${facts.get("lagging_rank")} lags.` : "No rank lags."));
}
