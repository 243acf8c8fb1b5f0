// The morning view: the answer, what to do next, the open incidents, and then every series.
"use strict";

const OLD_REPORT = 3 * DAY;

/** A case that fails with no open incident: it never worked, its failure was accepted, or the cluster ended it. */
function otherFailures() {
  const inIncident = new Set(site.incidents.flatMap(({ hits }) => hits.filter((hit) => hit.check === "outcome" && hit.state === "open").map((hit) => hit.series)));
  const rows = site.series.filter((row) => VERDICTS.has(row.verdict) && row.outcome !== "ok" && !inIncident.has(row.key));
  const cells = (row) => [seriesLink(row), badges(markBadges(row)), row.problem, h("a", { href: toRun(row.key, row.run) }, `Run of ${day(row.time)}`)];
  return rows.length > 0 && h("section", h("h2", "Failed runs that are no open incident"),
    h("div.card.tight", firstFew(rows, 6, (some) => table(["Case", "Outcome", "Cause", ""], some.map(cells)))));
}

function overviewPage() {
  const verdicts = groupBy(site.series, (row) => row.verdict), age = Date.now() / 1000 - site.generated;
  const newest = site.series.reduce((a, b) => (b.time > a.time ? b : a), site.series[0]);
  const branch = newest?.branch && (newest.base ? `${newest.branch} against ${newest.base}` : `branch ${newest.branch}`);
  const tally = [...VERDICTS.keys()].filter((kind) => verdicts.has(kind)).map((kind) => badge(kind, `${number(verdicts.get(kind).length, 1)} ${kind}`));
  return [
    h(`div.answer.${VERDICTS.get(site.headline.kind)[1]}`,
      h("h1", site.headline.text),
      h("p", badges(tally), " ", dotted(site.openIncidents, [...new Set(site.series.map((row) => row.suite))], branch, newest && `newest run ${moment(newest.time)}`))),
    age > OLD_REPORT && h("p.warning", `This report was written ${count(Math.round(age / DAY), "day")} ago, and knows nothing of the time since.`),
    site.warnings.map((text) => h("p.warning", capital(text))),
    site.nextSteps.length > 0 && h("section", h("h2", "What to do next"), card(null, site.nextSteps.map(({ text, command }) => h("div.decision.long", h("span", text), commandBox(command))))),
    site.incidents.length > 0 && h("section", h("h2", site.openIncidents ? "Open incidents" : "Regressions"), firstFew(site.incidents, 4, (some) => some.map(incidentCard))),
    otherFailures(),
    site.series.length > 0 && allSeries(),
  ];
}
