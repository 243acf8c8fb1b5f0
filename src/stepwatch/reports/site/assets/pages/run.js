// The page of one run.
"use strict";

function diagnosisCard(diagnosis, log) {
  const lines = log ?? (diagnosis.line ? [[diagnosis.line_number, diagnosis.line]] : []);
  const logLine = ([at, text]) => h(at === diagnosis.line_number ? "mark" : "span", h("i", at), text, "\n");
  const place = dotted(diagnosis.file, diagnosis.rank != null && `rank ${diagnosis.rank}`, diagnosis.step != null && `step ${diagnosis.step}`);
  return h("section.card.incident", h("h2", diagnosis.message), h("p", diagnosis.advice),
    lines.length > 0 && h("pre.log", lines.map(logLine)), place && note(place));
}

function factsCards({ run, facts, suspects, about }) {
  const sorted = [...suspects].sort(([a], [b]) => byText(a, b)), isSetting = ([key]) => kindOf(key) === "setting";
  const settings = sorted.filter(isSetting), software = sorted.filter((each) => !isSetting(each));
  const context = [...about].filter(([key]) => key !== "commit").map(([key, value]) => [key, (key === "repository" && webLink(value, value)) || value]);
  const isShown = ([key, value]) => !["rank_seconds", "rank_parts", "straggler"].includes(key) && (typeof value !== "object" || Object.keys(value).length > 0);
  return h("div.columns",
    card("Facts", pairs([["id", run.id], ...[...facts].filter(isShown).map(([key, value]) => [key, factText(key, value)]), ...context])),
    suspects.size > 0 && card("Software and settings", firstFew(software, 16, pairs), settings.length > 0 && folded(count(settings.length, "setting"), pairs(settings))));
}

function changedCard(run, { hit, run: before }) {
  if (!before) return null;
  const which = hit ? ["the last run before ", incidentLink(hit.incident)] : "the last good run";
  return card(["Changed since ", which],
    note("That is the run ", runLink(before), ` of ${moment(before.time)}. `, unlikeIn(before, run).length > 0 && perToken(before, run) && `This one is ${perToken(before, run)}.`),
    someSuspects(changedBetween(before, run), 8));
}

async function runPage(key, id) {
  const run = await loadRun(key, id), record = recordOf(run), { row, runs } = run.series;
  const [details, profile, baseline] = await Promise.all([loadDetails(run), loadProfile(run), baselineOf(run)]);
  const neighbour = (offset, text) => runs[run.position + offset] && action(toRun(key, runs[run.position + offset].id), text);
  const { hit, run: before } = baseline;
  return [
    heading([seriesLink(row), " ", badges(outcomeBadge(run.outcome), runBadges(run))],
      dotted(`Run ${shortId(id)}`, moment(run.time), hardwareOf(row), stepsOf(run) != null && count(run.count, "step")),
      neighbour(-1, "← Earlier"), neighbour(1, "Later →"),
      before && action(toCompare(before.series.row.key, before.id, key, id), hit ? "Compare with the run before the incident" : "Compare with the last good run"),
      !before && run.position > 0 && action(`#/compare?b=${key}.${id}`, "Compare with the run before")),
    hit && h("p.reasons", "This run is part of ", incidentLink(hit.incident), `, since ${day(hit.began)}: the case ${hit.happenedThen}.`),
    run.aside && h("p.warning", `No verdict rests on this run. ${run.aside.who ?? "Someone"} set it aside: ${run.aside.reason}`),
    run.diagnosis && diagnosisCard(run.diagnosis, details?.log),
    run.warnings?.map((text) => h("p.warning", text)),
    h("div.stats", figureStats(row, run.figures, run.shares, (metric) => metric.headline || !metric.ofAStep)),
    referenceNote(row),
    details && stepsCard(details),
    !details && card("Steps", note("This report had no room for the steps of this run: see ", h("code", "--max-size"), ". The store has them:"), commandBox(`stepwatch show ${id} --per-step`)),
    h("div.columns", distributionCard(run, details?.histogram), details && [unusualStepsCard(details), curveCards(row, [["run", details]])], ranksCard(record.facts), changedCard(run, baseline)),
    profileCard(run, profile),
    details && card("Reproduce", details.command ? commandBox(details.command) : note("This run was imported, so its command is not known.")),
    factsCards(record),
  ];
}
