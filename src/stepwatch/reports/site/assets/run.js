// The page of one run.
"use strict";

function diagnosisCard(diagnosis, log) {
  const lines = log ?? (diagnosis.line ? [[diagnosis.line_number, diagnosis.line]] : []);
  const logLine = ([at, text]) => h(at === diagnosis.line_number ? "mark" : "span", h("i", at), text, "\n");
  const place = dotted(diagnosis.file, diagnosis.rank != null && `rank ${diagnosis.rank}`, diagnosis.step != null && `step ${diagnosis.step}`);
  return h("section.card.incident", h("h2", diagnosis.message), h("p", diagnosis.advice),
    lines.length > 0 && h("pre.log", lines.map(logLine)), place && note(place));
}

function pairs(entries) {
  return h("dl", entries.map(([key, value]) => [h("dt", key), h("dd", value instanceof Node ? value : valueText(value))]));
}

function factsCards(run, { facts, suspects, about }) {
  const sorted = (map) => [...map].sort(([a], [b]) => byText(a, b));
  const settings = sorted(suspects).filter(([key]) => key.startsWith("setting."));
  const software = sorted(suspects).filter(([key]) => !key.startsWith("setting."));
  const context = [...about].filter(([key]) => key !== "command" && key !== "commit")
    .map(([key, value]) => [key, (key === "repository" && webLink(value, value)) || value]);
  return h("div.columns",
    card("Facts", pairs([["id", run.id], ...[...facts].filter(([key]) => key !== "rank_seconds" && key !== "checks"), ...context])),
    suspects.size > 0 && card("Software and settings", firstFew(software, 16, pairs),
      settings.length > 0 && h("details", h("summary", count(settings.length, "setting")), pairs(settings))));
}

async function runPage(key, id) {
  const run = await loadRun(key, id), steps = await loadSteps(run), details = detailsOf(run);
  const { row, runs } = run.series, before = goodRunBefore(run), changed = changedAt(run);
  const neighbour = (offset, text) => runs[run.position + offset] && action(toRun(key, runs[run.position + offset].id), text);
  const command = details.about.get("command");
  return [
    heading([seriesLink(row), " ", outcomeBadge(run.outcome)],
      dotted(`Run ${shortId(id)}`, moment(run.time), hardwareOf(row), count(run.count, "step")),
      neighbour(-1, "← Earlier"), neighbour(1, "Later →"),
      before && action(toCompare(key, before.id, key, id), "Compare with the good run before")),
    run.diagnosis && diagnosisCard(run.diagnosis, steps?.log),
    run.warnings?.map((text) => h("p.warning", text)),
    h("div.stats", figureStats(run.figures, [...HEADLINE_FIGURES, "final_loss", "peak_memory_bytes", "time_to_first_step", "goodput"])),
    steps && [stepsCard(steps), h("div.columns", distributionCard(run, steps), lossCard(steps))],
    !steps && run.count > 0 && card("Step time", note("This report leaves out the steps of older runs. The store has them:"), commandBox(`stepwatch show ${id} --per-step`)),
    h("div.columns", ranksCard(details.facts), changed.length > 0 && card("Changed since the good run before", firstFew(changed, 8, suspectList))),
    card("Reproduce", command ? commandBox(command) : note("This run was imported, so its command is not known.")),
    factsCards(run, details),
  ];
}
