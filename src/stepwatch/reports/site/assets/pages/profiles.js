// Where a device's time went: in one profile, and between two.
"use strict";

const kernelName = (name) => h("code", { title: name }, brief(name));

function profileCard(run, profile) {
  if (!run.series.profiled.includes(run.id)) return null;
  const command = commandBox(`stepwatch profile show ${run.id}`);
  if (!profile?.kernels) return card("Profile", note(profile?.problem ?? "This report reads only the newest profiles. This one is on the machine that wrote it:"), command);
  return card("Profile",
    note(profile.perStep ? "One step on one device." : "The whole profile, which marks no steps."),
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
    note(difference.perStep ? "One step on one device" : "The whole profiles", difference.name && `, of ${difference.name}`, ".",
      difference.unexplained != null && ` ${signed(difference.unexplained)} is not explained by the devices' work.`),
    h("div.times",
      table(["Kernel", ...headings], difference.kernels.map(kernel)),
      [["Category", difference.categories], ["Pass", difference.passes], ["Function", difference.functions]]
        .filter(([, changes]) => changes.length)
        .map(([title, changes]) => table([title, ...headings], changes.map((each) => [h("span.name", each.name), ...times(each)])))),
    difference.notes.map((text) => note(text)),
  ];
}
