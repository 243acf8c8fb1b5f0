// What needs attention: open incidents, and cases that fail or have gone silent.
"use strict";

const hardwareNote = (row) => !row.title.includes(acceleratorOf(row)) && h("small", hardwareOf(row));

function incidentCard(incident) {
  const rows = incident.series.map((key) => site.byKey.get(key)), [worst] = rows;
  const member = (row) => h("li",
    h("div", seriesLink(row), hardwareNote(row)), sparkline(row),
    h("b.right", row.failed[0] === "speed" ? percent(row.change) : row.outcome === "ok" ? row.failed[0] : row.outcome));
  const suspects = incident.suspects.length
    ? firstFew(incident.suspects, 5, (some) => suspectList(some, rows.length))
    : note("Nothing that was recorded.");
  return h("article.card.incident",
    heading3([worst.title, " ", incident.headline], capital(worst.reasons[0] ?? ""),
      worst.lastGood && action(toCompare(worst.key, worst.lastGood, worst.key, worst.firstBad), "Last good against first bad")),
    h("div.columns",
      h("div", h("h4", "Cases"), firstFew(rows, 4, (some) => h("ul.members", some.map(member)))),
      h("div", h("h4", "What changed"), suspects, worst.reasons.slice(1).map((reason) => note(capital(reason))))),
    incident.profile && profileDetails(incident.profile));
}

const heading3 = (title, subtitle, button) => h("div.heading", h("div", h("h3", title), h("p", subtitle)), button);

function profileDetails(profile) {
  const signed = (seconds) => (seconds < 0 ? "−" : "+") + inUnit(Math.abs(seconds), "s", 3);
  const times = (each) => [inUnit(each.before, "s"), inUnit(each.after, "s"), signed(each.after - each.before)];
  const kernel = (each) => [[h("code", { title: each.name }, brief(each.name)), each.status && ` ${each.status}`], each.category, ...times(each)];
  const headings = [">Before", ">After", ">Change"];
  return h("details", h("summary", "Where the time went"),
    note(`${profile.name}: ${profile.perStep ? "one step on one device" : "the whole profiles"}.`,
      profile.unexplained != null && ` ${signed(profile.unexplained)} is not explained by the devices' work.`),
    [["Category", profile.categories], ["Pass", profile.passes], ["Function", profile.functions]]
      .filter(([, changes]) => changes.length)
      .map(([title, changes]) => table([title, ...headings], changes.map((each) => [each.name, ...times(each)]))),
    table(["Kernel", "Category", ...headings], profile.kernels.map(kernel)),
    profile.notes.map((text) => note(text)));
}

function troubleList(rows) {
  const item = (row) => {
    const silent = stateOf(row) === "silent";
    return h("li",
      silent ? badge("silent") : outcomeBadge(row.outcome),
      h("div", seriesLink(row), hardwareNote(row)),
      h("span", silent ? `No run since ${day(row.time)}.` : row.problem),
      h("a", { href: toRun(row.key, row.run) }, `Run of ${day(row.time)}`));
  };
  return h("div.card.tight", firstFew(rows, 6, (some) => h("ul.trouble", some.map(item))));
}
