// Any two runs side by side.
"use strict";

/** `key.id` names a run, and `key` alone the newest of a series. */
async function runAt(text) {
  const [key, id] = text.split(".");
  return loadRun(key, id ?? site.byKey.get(key)?.run);
}

function sidePicker(name, run) {
  const { row, runs } = run.series, side = name.toUpperCase();
  const everySeries = site.series.map((each) => [each.key, each.title]).sort((a, b) => byText(a[1], b[1]));
  const everyRun = runs.map((each) => [each.id, dotted(moment(each.time), shortId(each.id), each.outcome !== "ok" && each.outcome, each.trial, each.aside && "set aside")]).reverse();
  return card([side, " ", runLink(run), " ", badges(outcomeBadge(run.outcome), runBadges(run))], h("div.controls",
    select(`Series ${side}`, everySeries, row.key, (key) => choose({ [name]: key })),
    select(`Run ${side}`, everyRun, run.id, (id) => choose({ [name]: `${row.key}.${id}` }))));
}

/** Between figures of which one is zero or less, a change is given as their difference. */
function figuresCard(a, b) {
  const cells = ([name, metric]) => {
    const [before, after] = [a, b].map((run) => run.figures.get(name));
    const isShare = before > 0 && after > 0, known = before != null && after != null;
    const change = isShare ? percent(after / before - 1) : known ? (after > before ? "+" : "") + figure(metric, after - before) : UNKNOWN;
    return [[h("span.name", metric.title), h("small", { title: `${metric.better} is better` }, metric.better === "higher" ? " ↑" : " ↓")], figure(metric, before), figure(metric, after), change];
  };
  const known = [...new Map([...a.series.row.metrics, ...b.series.row.metrics])].filter(([name]) => a.figures.has(name) || b.figures.has(name));
  return known.length > 0 && card("Figures", table(["Figure", ">A", ">B", ">Change"], known.map(cells)), note("An arrow shows which way is better."));
}

function unlikeIn(a, b) {
  const [one, other] = [a, b].map((run) => run.series.row);
  return site.setup.filter((key) => one[key] != null && other[key] != null && one[key] !== other[key]);
}

/** `5.0% slower per token`, where both tell their rate. */
function perToken(a, b) {
  const [before, after] = [a, b].map((run) => run.outcome === "ok" && run.figures.get("tokens_per_second_per_device"));
  return before > 0 && after > 0 && `${before === after ? "as fast" : sizeOf(before / after - 1)} per token`;
}

/** For each check that both runs have a cost in: how B moved against A's margin. `change` is +0.05 for 5% worse. */
function movements(a, b) {
  const sideOf = (run, name) => {
    const own = run.series.margins.find((each) => each.name === name);
    return { cost: own?.costs[run.position], basis: own?.bases.findLast(([place]) => place <= run.position)[1] };
  };
  return a.series.margins.flatMap((margin) => {
    const [old, now] = [a, b].map((run) => sideOf(run, margin.name)), rise = now.cost - old.cost;
    if (old.cost == null || now.cost == null) return [];
    const metric = a.series.row.metrics.get(margin.metric), [before, after] = [a, b].map((run) => run.figures.get(margin.metric));
    const moved = (after - before) * Math.sign(rise) * (metric.better === "lower" ? 1 : -1), needed = Math.max(margin.least, margin.leastShare * before);
    const isAlike = same(old.basis, now.basis), isBeyond = isAlike && Math.expm1(Math.abs(rise)) > margin.share && !(needed && moved < needed);
    const text = `${capital(metric.title)} went from ${figure(metric, before)} to ${figure(metric, after)}${isAlike ? "" : ", but was measured in another way"}.`;
    return [{ ...margin, metric, change: Math.expm1(rise), isAlike, isBeyond, text, isMain: margin === a.series.margins[0] }];
  });
}

function comparisonTitle(a, b) {
  const unlike = unlikeIn(a, b);
  if (a === b) return ["Compare two runs", "Both sides are the same run. Choose another as A."];
  if (a.outcome !== "ok" || b.outcome !== "ok") return ["Compare two runs", "A failed run's figures are shown, but say little about speed."];
  if (unlike.length) {
    const rate = perToken(a, b);
    return [`These runs did different work${rate ? `: B is ${rate}` : ""}`, `They differ in ${unlike.join(", ")}, so go by a device's rate and not by step time.`];
  }
  const [main, ...rest] = movements(a, b), others = rest.filter((each) => each.isBeyond || !each.isAlike), { row } = a.series;
  if (!main?.isMain) return ["Compare two runs", `They are not both judged by a ${row.metrics.get(row.main).title} above zero, so go by the figures below.`];
  const size = `is ${sizeOf(main.change, main.metric.tellsSpeed || main.metric.ofAStep)}`;
  const worse = new Set([main, ...others].filter((each) => each.isBeyond && each.change > 0).map((each) => (each === main ? size : each.words)));
  const isLevel = !main.change || (main.isMeasured && !main.isBeyond);
  const level = !main.isMeasured || others.length ? `Both have ${main.change ? "about " : ""}the same ${main.metric.title}` : "A and B are within noise of each other";
  const otherwise = !main.isAlike ? "A and B were measured by different rules" : isLevel ? level : `B ${size} than A`;
  const caution = [a, b].some((run) => run.trial === "profile") ? "A profiler slows the run that it watches, so take the size from plain runs."
    : main.isMeasured ? `Between two runs of A's series, less than ${inUnit(main.share, "fraction", 3)} means nothing.`
      : "One run a side cannot tell a small change from noise.";
  return [worse.size ? `B ${[...worse].join(" and ")} than A` : otherwise, present([main.text, main.isAlike && caution, others.map((each) => each.text)]).join(" ")];
}

/** The suspects first. The rest is folded: names and paths, facts, and what only one of the runs got to tell. */
function differencesCard(a, b) {
  const suspects = suspectsBetween(a, b), named = new Set(suspects.map(({ key }) => key));
  const rest = ["facts", "about", "suspects"].flatMap((group) => differences(a[group], b[group])).filter(({ key }) => !named.has(key));
  const value = (key, each) => (each == null ? h("small", "not set") : h("code", factText(key, each)));
  const cells = (each) => [[h("b.name", each.key), " ", webLink(each.link, "commits")], value(each.key, each.before), value(each.key, each.after)];
  const rows = (some) => table(["", "A", "B"], some.map(cells));
  return card("What changed",
    h("div", { id: "suspects" }, suspects.length ? firstFew(suspects, 20, rows) : note("Nothing that both runs recorded could explain a change.")),
    rest.length > 0 && folded(count(rest.length, "other difference"), firstFew(rest, 40, rows)));
}

/** That of the two runs' own profiles, or else that of the incident which lies between them. */
async function kernelsCard(a, b) {
  const own = (await loadProfile(b))?.against[a.id], hit = hitAt(b);
  const incident = !own && hit && a.time < hit.began && (await load("incidents")).incidents.find(({ id }) => id === hit.incident);
  if (own) return card("Where the time went", own.slowdown && slowdownParts(own.slowdown), differenceParts(own));
  if (incident?.profile) return card(["Where the time went in ", incidentLink(incident.id)], differenceParts(incident.profile));
  return a !== b && [a, b].every((run) => run.series.profiled.includes(run.id)) && card("Where the time went", commandBox(`stepwatch profile diff ${a.id} ${b.id}`));
}

async function comparePage() {
  if (!site.series.length) return heading("Compare two runs", "This report has no runs.");
  const b = await runAt(param("b") || site.series[0].key);
  const a = param("a") ? await runAt(param("a")) : (await baselineOf(b)).run ?? b.series.runs[b.position - 1] ?? b;
  remember({ a: `${a.series.row.key}.${a.id}`, b: `${b.series.row.key}.${b.id}` });
  const details = await Promise.all([a, b].map(loadDetails)), sides = details.flatMap((each, n) => (each ? [["AB"[n], each]] : []));
  return [
    heading(...comparisonTitle(a, b), action(toCompare(b.series.row.key, b.id, a.series.row.key, a.id), "Swap A and B")),
    h("div.columns", sidePicker("a", a), sidePicker("b", b)),
    differencesCard(recordOf(a), recordOf(b)),
    await kernelsCard(a, b),
    h("div.columns",
      curvesCard({ title: "Step time after warm-up", unit: "s" }, sides.map(([label, each]) => [label, each.step, settledSeconds(each)])),
      curveCards(b.series.row, sides)),
    sides.length < 2 && note("This report had no room for the steps of a side, so that has no curve."),
    figuresCard(a, b),
    card("For a verdict, with its interval and on the loss curve too", commandBox(`stepwatch compare ${a.id} ${b.id}${unlikeIn(a, b).length ? " --per-token" : ""}`)),
  ];
}
