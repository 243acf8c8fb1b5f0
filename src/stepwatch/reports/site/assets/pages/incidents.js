// All incidents that there have been, on a timeline.
"use strict";

/** The first of each month between two times, thinned to at most six; or both ends, where they are too close for that. */
function monthTicks(first, last) {
  const start = new Date(first * 1000), ticks = [];
  for (let n = 1; ; n++) {
    const time = Date.UTC(start.getUTCFullYear(), start.getUTCMonth() + n) / 1000;
    if (time > last) break;
    ticks.push([time, day(time).slice(0, 7)]);
  }
  return ticks.length < 2 ? [[first, day(first)], [last, day(last)]] : ticks.filter((_, i) => i % Math.ceil(ticks.length / 4) === 0);
}

/** A bar runs from the first bad run to the end. Its pale part is the time before the incident opened. */
function timeline(incidents) {
  const end = (incident) => Math.max(incident.closed ?? site.now, incident.opened);
  const first = Math.min(...incidents.map((each) => each.began)), last = Math.max(...incidents.map(end), first + DAY);
  const at = (time) => ((time - first) / (last - first)) * 100, ticks = monthTicks(first, last);
  const span = (selector, from, to) => h(selector, { style: { left: `${at(from)}%`, width: `${at(to) - at(from)}%` } });
  const entry = (incident) => h("li",
    h("div", badge(incident.state), " ", incidentLink(incident.id, incidentTitle(incident)),
      h("p.note", dotted(`${incident.kind} ${incident.id}`, `opened ${day(incident.opened)}`, `${incident.closed ? "closed after" : "open for"} ${incident.lasted}`,
        incident.owner && `owner ${incident.owner}`, incident.state !== "open" && incident.state !== "fixed" && incident.ending)),
      incident.suspects.length > 0 && suspectList(incident.suspects.slice(0, 2))),
    h(`div.track.${STATES.get(incident.state)[1]}`, { "aria-hidden": "true" },
      ticks.map(([time]) => span("i", time, time)), span("span.unnoticed", incident.began, incident.opened), span("span", incident.opened, end(incident))));
  const label = ([time, text]) => h("span", { style: { left: `${at(time)}%`, translate: `${-at(time)}%` } }, text);
  return h("ol.timeline", h("li.axis", { "aria-hidden": "true" }, h("div"), h("div.track", ticks.map(label))), incidents.map(entry));
}

async function incidentsPage() {
  const { incidents, toDetect, toFix } = await load("incidents"), results = h("div.card.tight", { id: "results" });
  if (!incidents.length) return [heading("Incidents", "There has been none in these series."), card(null, note("An incident opens when cases get slower, fail or go silent, or when a host turns slow."))];
  function update(changes) {
    remember(changes);
    const { rows, refusal, byIncident } = filtered(param("q")), text = param("q");
    const isNamed = (each) => mentions(each.words, text) || (!byIncident && each.hits.some((hit) => rows.has(site.byKey.get(hit.series))));
    const chosen = incidents.filter((each) => ["state", "kind"].every((key) => !param(key) || each[key] === param(key)) && isNamed(each));
    fill(results, chosen.length ? firstFew(chosen, 100, timeline) : note(refusal || "No incident matches these filters."));
  }
  const values = (key) => [...new Set(incidents.map((each) => each[key]))].sort(byText);
  const closed = [...groupBy(incidents.filter((each) => each.closed), (each) => each.state)];
  update({});
  return [
    heading("Incidents", "Those that this report selected, newest first."),
    h("div.stats",
      stat("open", number(incidents.filter((each) => !each.closed).length, 1)),
      stat("closed", number(incidents.filter((each) => each.closed).length, 1), closed.map(([state, own]) => `${own.length} ${state}`).join(", ")),
      stat("time to detect", toDetect ?? UNKNOWN, "median of the regressions"),
      stat("time to fix", toFix ?? UNKNOWN, "median of those that were fixed")),
    h("div.controls", filterField(update), filterSelect("State", "state", values("state"), update), filterSelect("Kind", "kind", values("kind"), update)),
    results,
    note("A bar runs from the first bad run to the end of the incident. Its pale part is the time that it took to detect."),
  ];
}
