// One incident: as a card on the overview, and as a page.
"use strict";

const DECISIONS = { accept: "accepted it", invalid: "called it a false alarm", reopen: "reopened it", owner: "set the owner", ticket: "set the ticket", note: "noted" };

const caseOf = (hit) => site.byKey.get(hit.series)?.title ?? hit.case;
const caseLink = (hit) => (site.byKey.has(hit.series) ? seriesLink(site.byKey.get(hit.series)) : hit.case);
const incidentTitle = (incident) => `${incident.host ?? caseOf(incident.hits[0])} ${incident.predicate}`;
const EVENTS = { opened: "Opened", joined: "A case joined", worsened: "Worsened", explained: "Explained", closed: "Closed", reopened: "Reopened", withdrawn: "Withdrawn" };
const hitSize = (hit) => dotted(hit.check !== "speed" && (hit.check === "outcome" ? "fails" : hit.check), hit.size);
const hasSuspects = (incident) => !["machine", "silence"].includes(incident.kind);
const ticketLink = (ticket) => webLink(ticket, ticket) || ticket;
const toHost = (incident) => `#/machines?host=${encodeURIComponent(incident.host)}`;

function compareLink(hit) {
  return hit.lastGood && hit.firstBad && site.byKey.has(hit.series) && site.byKey.has(hit.lastGood[0]) && toCompare(...hit.lastGood, hit.series, hit.firstBad);
}

function incidentActions(incident) {
  const compare = !incident.host && incident.hits.map(compareLink).find(Boolean);
  return [compare && action(compare, "Last good against first bad"), incident.host && action(toHost(incident), "The host's history")];
}

function incidentCard(incident) {
  const member = (hit) => h("li", h("div", caseLink(hit), hit.state !== "open" && [" ", badge(hit.state)]),
    site.byKey.has(hit.series) && trendOf(site.byKey.get(hit.series)), h(hit.state === "open" ? "b.right" : "b.right.closed", hitSize(hit)));
  const title = incident.id ? incidentLink(incident.id, incidentTitle(incident)) : incidentTitle(incident);
  const about = incident.id && dotted(`Incident ${incident.id}`, `open for ${incident.lasted}`, incident.owner ? `owner ${incident.owner}` : "no owner", incident.state === "muted" && incident.ending);
  return h(incident.fails ? "article.card.incident" : "article.card.incident.quiet",
    h("div.heading", h("div", h("h3", title), h("p", capital(incident.hits[0].reasons)), incident.slowdown?.why && h("p", h("b", `${incident.slowdown.why}.`)), h("small", about)), h("div.actions", incidentActions(incident))),
    h("div.columns",
      h("div", h("h4", "Cases"), firstFew(incident.hits, 4, (some) => h("ul.members", some.map(member)))),
      h("div", hasSuspects(incident) && [h("h4", incident.culprit ? "What the bisection found" : "What changed"), someSuspects(incident.suspects, 5, incident.cases)])),
    incident.profile && folded("Where the time went", differenceParts(incident.profile)));
}

function casesCard(incident) {
  const sized = incident.hits.some((hit) => hit.before != null);
  const cells = (hit) => [
    [caseLink(hit), h("p.note", capital(hit.reasons))],
    badge(hit.state),
    ...(sized ? [hit.before ?? UNKNOWN, hit.after ?? UNKNOWN, [hit.size ?? UNKNOWN, note(hit.interval), note(hit.left)]] : []),
    compareLink(hit) && h("a", { href: compareLink(hit) }, "Compare"),
  ];
  return card("Cases", firstFew(incident.hits, 10, (some) => table(["Case", "State", ...(sized ? [">Before", ">After", ">Change"] : []), ""], some.map(cells))));
}

/** Its events and its decisions, in the order in which they happened. */
function storyCard(incident) {
  const events = [
    [incident.began, incident.kind === "silence" ? "The last run." : "The first bad run."],
    ...incident.events.map((each) => [each.time, [h("b", EVENTS[each.event]), `: ${each.reason}`]]),
    ...incident.decisions.map((each) => [each.time, [h("b", each.who ?? "Someone"), ` ${DECISIONS[each.action] ?? each.action}`, each.text && `: ${each.text}`]]),
  ];
  return card("What happened", h("ol.story", events.sort(([a], [b]) => a - b).map(([time, text]) => h("li", h("small", moment(time)), h("p", text)))));
}

function suspectsCard({ suspects, cases, culprit }) {
  const commit = (each) => h("li", h("code", brief(each.id)), " ", dotted(each.subject, each.author));
  return card(culprit ? "What the bisection found" : "What changed", someSuspects(suspects, 10, cases), culprit && h("ul.suspects", culprit.map(commit)));
}

async function worstCaseCard(incident) {
  const shown = incident.hits.find((hit) => site.byKey.has(hit.series)), series = shown && (await loadSeries(shown.series));
  const name = series && (series.metrics.includes(shown.figure) ? shown.figure : series.row.main);
  const since = Math.min(incident.began - 30 * DAY, series?.runs.findLast((run) => run.time < incident.began)?.time ?? Infinity);
  return series?.metrics.includes(name) && card([`${headingOf(series.row.metrics.get(name))} of `, seriesLink(series.row)], historyChart([series], name, since));
}

async function hostCard(incident) {
  const hosts = (await load("machines")).filter(({ suite }) => suite === incident.suite).flatMap((each) => each.hosts);
  const host = hosts.find(({ name }) => name === incident.host);
  return host && card(`${host.name} against the other hosts`, hostChart(host));
}

async function incidentPage(id) {
  const incident = (await load("incidents")).incidents.find((each) => each.id === id);
  if (!incident) throw new Error("This report has no such incident.");
  return [
    heading([incidentTitle(incident), " ", badge(incident.state)],
      dotted(`Incident ${id}`, incident.kind, incident.suite, incident.branch && `branch ${incident.branch}`), incidentActions(incident)),
    incident.state !== "open" && h("p.reasons", capital(incident.ending)),
    h("div.stats",
      incident.change != null && stat("size", incident.size, incident.cases > 1 && !incident.host && "that of its worst case"),
      stat("time to detect", incident.toDetect, `began ${day(incident.began)}`),
      stat(incident.state === "fixed" ? "time to fix" : incident.closed ? "was open for" : "open for", incident.lasted, `opened ${day(incident.opened)}`),
      stat("owner", incident.owner ?? "nobody", incident.ticket && ticketLink(incident.ticket))),
    incident.slowdown && card("Why", slowdownParts(incident.slowdown)),
    await (incident.host ? hostCard(incident) : worstCaseCard(incident)),
    h("div.columns", hasSuspects(incident) && suspectsCard(incident), storyCard(incident)),
    casesCard(incident),
    incident.profile && card("Where the time went", differenceParts(incident.profile)),
    card("Decide", incident.commands.map(([purpose, command]) => h("div.decision", h("span", capital(purpose)), commandBox(command))),
      note("Run these where the store is, and write the report again.")),
  ];
}
