// Each host against the others of its suite, over time.
"use strict";

const TREND_NIGHTS = 60;

function hostChart(host) {
  const tip = ({ i }) => [h("small", day(host.nights[i])), h("strong", `${host.name} ${percent(host.own[i])}`), h("p", `other hosts ${percent(host.others[i])}`)];
  const range = (plot, low, high) => [Math.min(low * 1.15, -0.02), Math.max(high * 1.15, 0.02)];
  const lines = [line(0, host.name, host.own), line(1, "the other hosts", host.others)];
  return host.nights.length
    ? [chart({ title: `Step time on ${host.name}`, x: host.nights, time: true, unit: "fraction", zoom: "zoom", byX: true, range, lines, tip }),
      note("Each night's runs against the levels of their cases, so a change of software does not show. Up is slower.")]
    : note("It has no good run of a case with a known level yet.");
}

const spellBadges = (host) => badges(host.spells.map((each) => incidentLink(each.incident, badge(each.state, each.text))));

function hostsTable(hosts) {
  const pick = (host) => (event) => {
    event.preventDefault();
    choose({ host: host.name, zoom: "" }).then(() => document.querySelector(".host").scrollIntoView({ block: "nearest" }));
  };
  const cells = (host) => [
    [h("a", { href: `#/machines?host=${encodeURIComponent(host.name)}`, onclick: pick(host) }, host.name), " ", spellBadges(host)],
    percent(host.offset),
    sparkline(host.own.slice(-TREND_NIGHTS), host.spells.some((each) => each.lasts) ? "bad" : "calm", "its last nights with runs", 0.1),
    number(host.runs, 1), number(host.failures, 1), h("span.date", day(host.lastSeen)),
  ];
  return firstFew(hosts, 40, (some) => table(["Host", ">Against the others", "Trend", ">Runs", ">Failed", ">Last run"], some.map(cells)));
}

async function machinesPage() {
  const suites = await load("machines");
  const title = heading("Machines", "How much longer a step takes on each host than on the others that run its cases. Verdicts allow for it.");
  if (!suites.length) return [title, card(null, note("No run names its hosts. Runs that stepwatch launches do."))];
  const named = (suite) => suite.hosts.find((host) => host.name === param("host"));
  const suiteName = ({ suite, branch }) => dotted(suite, branch && `branch ${branch}`) || "All runs";
  const withChart = suites.some(named) ? suites.filter(named) : [suites.find(({ hosts }) => hosts[0].spells.some((each) => each.lasts)) ?? suites.find(({ hosts }) => hosts[0].spells.length) ?? suites[0]];
  return [
    title,
    param("host") && !suites.some(named) && h("p.warning", `This report has no host ${param("host")}.`),
    withChart.map((suite) => [suite, named(suite) ?? suite.hosts[0]])
      .map(([suite, host]) => h("section.card.host", h("h2", host.name, " ", spellBadges(host), " ", h("small", suiteName(suite))), hostChart(host))),
    suites.map((suite) => card(suiteName(suite), hostsTable(suite.hosts))),
  ];
}
