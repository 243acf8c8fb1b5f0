// Where a step's time went: rank by rank, in one profile, and between two.
"use strict";

const kernelName = (name) => h("code", { title: name }, brief(name));

const stepOf = (rank) => rank.seconds.reduce((sum, seconds) => sum + seconds, 0);

/** A bar for each rank, in which `longest` seconds fill the width. */
function rankBars({ parts, ranks, count: all, straggler, sentence }, longest = Math.max(...ranks.map(stepOf))) {
  const row = (rank) => {
    const told = parts.map(([, title], at) => `${title} ${inUnit(rank.seconds[at], "s", 3)}`);
    const pieces = parts.map(([name], at) => h(`span.part.${name}`, { title: told[at], style: { width: `${(100 * rank.seconds[at]) / (longest || 1)}%` } }));
    return [h(rank.rank === straggler ? "b" : "span", `rank ${rank.rank}`, rank.node && h("small", " ", rank.node)),
      h("div.bar", { role: "img", "aria-label": told.join(", ") }, pieces), h("small", inUnit(stepOf(rank), "s", 3))];
  };
  return [h("div.ranks", ranks.map(row)),
    note(sentence && `${capital(sentence)}.`, all > ranks.length && ` These are the ${ranks.length} of ${number(all, 1)} ranks that wait least.`)];
}

const partsLegend = ({ parts }) => h("ul.legend", parts.map(([name, title]) => h("li", h(`span.swatch.part.${name}`), name === "waiting" ? "waiting for a peer" : title)));

/** Why it is slower, above each rank's step before and after, both to one scale. */
function slowdownParts({ why, evidence, before, after }) {
  const longest = Math.max(...[...before.ranks, ...after.ranks].map(stepOf));
  return [why && h("p.reasons", h("b", `${why}.`), " ", h("small", `${capital(evidence)}.`)),
    h("div.columns", h("div", h("h4", "A step before"), rankBars(before, longest)), h("div", h("h4", "A step after"), rankBars(after, longest))),
    partsLegend(after)];
}

function profileCard(run, profile) {
  if (!run.series.profiled.includes(run.id)) return null;
  const command = commandBox(`stepwatch profile show ${run.id}`);
  if (!profile?.kernels) return card("Profile", note(profile?.problem ?? "This report reads only the newest profiles. This one is on the machine that wrote it:"), command);
  return card("Profile",
    note(profile.perStep ? "One step on one device." : "The whole profile, which marks no steps."),
    profile.ranks && [rankBars(profile.ranks), partsLegend(profile.ranks)],
    h("div.columns",
      table(["Category", ">Time"], profile.categories.map(([name, seconds]) => [name, inUnit(seconds, "s")])),
      table(["Longest kernels", "Category", ">Time"], profile.kernels.map(([name, category, seconds]) => [kernelName(name), category, inUnit(seconds, "s")]))),
    profile.notes.map((text) => note(text)), command);
}

function differenceParts(difference) {
  const signed = (seconds) => (Math.abs(seconds) < 1e-9 ? "0" : (seconds < 0 ? "−" : "+") + inUnit(Math.abs(seconds), "s", 3));
  const times = (each) => [inUnit(each.before, "s"), inUnit(each.after, "s"), signed(each.after - each.before)];
  const kernel = (each) => [[kernelName(each.name), h("small", " ", dotted(each.category, each.status))], ...times(each)];
  const headings = [">Before", ">After", ">Change"];
  return [
    note(difference.perStep ? "One step on one device" : "The whole profiles", difference.name && `, of ${difference.name}`,
      difference.runs && `, in runs ${difference.runs.map(shortId).join(" and ")}`, ".",
      difference.unexplained != null && ` ${signed(difference.unexplained)} of the change is not in the devices' work.`),
    h("div.times",
      table(["Kernel", ...headings], difference.kernels.map(kernel)),
      [["Category", difference.categories], ["Pass", difference.passes], ["Function", difference.functions]]
        .filter(([, changes]) => changes.length)
        .map(([title, changes]) => table([title, ...headings], changes.map((each) => [h("span.name", each.name), ...times(each)])))),
    difference.notes.map((text) => note(text)),
  ];
}
