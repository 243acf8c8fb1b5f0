// Any two runs side by side.
"use strict";

/** `key.id` names a run, and `key` alone the newest of a series. */
async function runAt(text) {
  const [key, id] = text.split(".");
  return loadRun(key, id ?? site.byKey.get(key)?.run);
}

function sidePicker(name, run) {
  const { row, runs } = run.series, side = name.toUpperCase();
  const choose = (value) => {
    remember({ [name]: value });
    render({ stay: true });
  };
  const everySeries = site.series.map((each) => [each.key, each.title]).sort((a, b) => byText(a[1], b[1]));
  const everyRun = runs.map((each) => [each.id, dotted(moment(each.time), shortId(each.id), each.outcome !== "ok" && each.outcome)]).reverse();
  return card([side, " ", runLink(run), " ", outcomeBadge(run.outcome)], h("div.controls",
    select(`Series ${side}`, everySeries, row.key, choose),
    select(`Run ${side}`, everyRun, run.id, (id) => choose(`${row.key}.${id}`))));
}

function figuresCard(a, b) {
  const cells = ([name, { title, better }]) => {
    const [before, after] = [a, b].map((run) => run.figures[name]), change = before && after != null ? after / before - 1 : null;
    return [title, figure(name, before), figure(name, after), percent(change), h("small", better)];
  };
  const known = Object.entries(site.figures).filter(([name]) => (a.figures[name] ?? b.figures[name]) != null);
  return known.length > 0 && card("Figures", table(["Figure", ">A", ">B", ">Change", ">Better is"], known.map(cells)));
}

function comparisonTitle(a, b) {
  const unlike = ["trainer", "model", "global_batch_size", "sequence_length", "precision", "accelerator", "devices"]
    .filter((key) => [a, b].every((run) => run.series.row[key] != null) && a.series.row[key] !== b.series.row[key]);
  if (a === b) return ["Compare two runs", "Both sides are the same run."];
  if (a.outcome !== "ok" || b.outcome !== "ok") return ["Compare two runs", "A failed run's figures are shown, but say little about speed."];
  if (unlike.length) return ["These runs did different work", `They differ in ${unlike.join(", ")}, so go by the rates and not by step time.`];
  if (!a.figures.median || !b.figures.median) return ["Compare two runs", "A side has no step time."];
  const { noise } = a.series.row, change = b.figures.median / a.figures.median - 1, chance = BAND * Math.SQRT2 * noise;
  const title = change ? `B is ${sizeOf(change)} than A` : "Both have the same step time";
  if (noise == null) return [title, "By median step time. One run a side cannot tell a small change from noise."];
  return [
    Math.abs(change) < chance ? "A and B are within noise of each other" : title,
    `Median step time changed by ${percent(change)}. Two runs of A's series usually differ by up to ${inUnit(chance, "fraction", 3)}.`,
  ];
}

async function comparePage() {
  const b = await runAt(param("b") || site.series[0].key);
  const lastGood = !param("b") && b.series.byId.get(b.series.row.lastGood);
  const a = param("a") ? await runAt(param("a")) : lastGood || (goodRunBefore(b) ?? b.series.runs[b.position - 1] ?? (await runAt(site.series.at(-1).key)));
  remember({ a: `${a.series.row.key}.${a.id}`, b: `${b.series.row.key}.${b.id}` });
  const [before, after] = [a, b].map(detailsOf), steps = await Promise.all([a, b].map(loadSteps));
  const curves = (pick) => steps.flatMap((each, n) => (each ? [["AB"[n], ...pick(each)]] : []));
  const times = curvesChart("Step time", "s", curves((each) => [each.step, settledSeconds(each)]));
  const losses = curvesChart("Loss", "", curves(({ loss }) => [loss.step, loss.value]));
  const changed = ["suspects", "facts", "about"].flatMap((group) => differences(before[group], after[group]).filter(({ key }) => group !== "about" || key !== "commit"));
  const cells = (each) => [h("b", each.key), h("code", valueText(each.before)), h("code", valueText(each.after))];
  return [
    heading(...comparisonTitle(a, b), action(toCompare(b.series.row.key, b.id, a.series.row.key, a.id), "Swap A and B")),
    h("div.columns", sidePicker("a", a), sidePicker("b", b)),
    card("What differs", changed.length ? firstFew(changed, 20, (some) => table(["Fact", "A", "B"], some.map(cells))) : note("Nothing that was recorded.")),
    h("div.columns", times && card("Step time after warm-up", times), losses && card("Loss", losses)),
    steps.includes(null) && note("This report leaves out the steps of older runs, so a side has no curve."),
    figuresCard(a, b),
    card("For a verdict with its interval", commandBox(`stepwatch compare ${a.id} ${b.id}`)),
  ];
}
