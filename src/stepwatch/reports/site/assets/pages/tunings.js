// What `stepwatch tune` tried and found.
"use strict";

const RESULTS = { improved: "gain", "within-limits": "gain", "no-gain": "unchanged", inconclusive: "inconclusive" };
const resultBadge = ({ result, gain }) => badge(RESULTS[result], result === "improved" && gain != null ? `gain ${percent(gain)}` : result.replace("-", " "));
const intervalText = (interval) => interval && `${percent(interval[0])} to ${percent(interval[1])}`;

async function tuningsPage() {
  const tunings = await load("tunings");
  const cells = (each) => [
    h("a", { href: `#/tuning/${encodeURIComponent(each.id)}` }, each.name), dotted(each.suite, each.accelerator ?? each.target), h("span.date", day(each.finished)), resultBadge(each),
    each.changes.map(({ key, after }) => `${key}=${after ?? ""}`).join(", "), number(each.runs.length, 1),
  ];
  return [
    heading("Tunings", "Searches for the fastest settings that leave the loss alone, newest first."),
    card(null, tunings.length ? table(["Case", "Where", "Finished", "Result", "Settings", ">Runs"], tunings.map(cells))
      : note("The machine that wrote this report has finished none. ", h("code", "stepwatch tune"), " starts one.")),
  ];
}

function trialsChart(tuning) {
  const { trials } = tuning, x = trials.map((trial, i) => i + 1);
  const values = (wanted) => trials.map((trial) => (wanted(trial) ? trial.value ?? AT_THE_FOOT : null));
  const isSound = (trial) => trial.standing === "ok" && trial.value != null;
  const lines = [
    signs("●", "line0", "sound", values((trial) => isSound(trial) && trial.stage !== "confirmation")),
    signs("◆", "good", "confirmation", values((trial) => isSound(trial) && trial.stage === "confirmation")),
    signs("▲", "warn", "rejected", values((trial) => trial.standing !== "ok" && trial.value != null)),
    signs("✕", "bad", "failed or not run", values((trial) => trial.value == null), { auto: false }),
  ].filter((each) => each.values.some((value) => value != null));
  const tip = ({ i }) => [h("small", `trial ${i + 1}, ${trials[i].stage}`), h("strong", figure(tuning, trials[i].value)), h("p", trials[i].settings), h("p", trials[i].words)];
  return trials.length > 0 && chart({ title: "Every trial", x, xLabel: "trial", unit: tuning.unit, lines, tip });
}

async function tuningPage(id) {
  const tuning = (await load("tunings")).find((each) => encodeURIComponent(each.id) === id);
  if (!tuning) throw new Error("This report has no such tuning.");
  const change = (each) => [h("b.name", each.key), h("code", valueText(each.before)), h("code", valueText(each.after)), percent(each.worth),
    h("small", each.needed ? `needed: without it ${each.needed}` : intervalText(each.interval))];
  const trial = (each) => [tuning.trials.indexOf(each) + 1, each.stage, h("span.name", each.settings), figure(tuning, each.value), percent(each.gain),
    [each.standing === "ok" ? badge("unchanged", each.stopped_early ? "ok, stopped early" : "ok") : badge("failing", each.words), each.reason && h("p.note", each.reason)],
    each.run && h("code", shortId(each.run))];
  return [
    heading([`Tuning of ${tuning.name} `, resultBadge(tuning)], dotted(tuning.suite, tuning.target, tuning.accelerator, `finished ${moment(tuning.finished)}`)),
    h("p.reasons", tuning.answer),
    tuning.warnings.map(({ message }) => h("p.warning", capital(message))),
    h("div.stats", stat(`${tuning.title}, before`, figure(tuning, tuning.before)),
      tuning.changes.length > 0 && [stat("after", figure(tuning, tuning.after)), stat("gain", percent(tuning.gain), intervalText(tuning.interval))],
      stat("runs", number(tuning.runs.length, 1))),
    tuning.changes.length > 0 && card("What each change is worth", table(["Setting", "From", "To", ">Worth", ""], tuning.changes.map(change)), tuning.yaml && commandBox(tuning.yaml)),
    tuning.rejected.length > 0 && card("Rejected", table(["Settings", "Why"], tuning.rejected.map((each) => [h("span.name", each.settings), h("span.name", each.reason)]))),
    card("Trials", trialsChart(tuning), note(`${capital(tuning.better)} is better. A trial's gain is that of one run.`),
      table(["Trial", "Stage", "Settings", `>${tuning.title}`, ">Gain", "Outcome", "Run"], tuning.trials.map(trial))),
  ];
}
