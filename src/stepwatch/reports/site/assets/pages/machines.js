// Each host against the others of its suite, over time.
"use strict";

const TREND_DAYS = 60;

function hostChart(host) {
  const tip = ({ i }) => [h("small", day(host.days[i])), h("strong", `${host.name} ${percent(host.own[i])}`), h("p", `other hosts ${percent(host.others[i])}`)];
  const range = (plot, low, high) => [Math.min(low * 1.15, -0.02), Math.max(high * 1.15, 0.02)];
  const lines = [line(0, host.name, host.own), line(1, "the other hosts", host.others)];
  return host.days.length
    ? [chart({ title: `Step time on ${host.name}`, x: host.days, time: true, unit: "fraction", zoom: "zoom", byX: true, range, lines, tip }),
      note("Each day's runs against the levels of their cases, so a change of software does not show. Up is slower.")]
    : note("It has no good run of a case with a known level yet.");
}

function hostsTable(hosts, incidents, suite) {
  const own = (host) => incidents.filter((each) => each.host === host.name && each.suite === suite);
  const pick = (host) => (event) => {
    event.preventDefault();
    choose({ host: host.name, zoom: "" }).then(() => document.querySelector(".host").scrollIntoView({ block: "nearest" }));
  };
  const cells = (host) => [
    [h("a", { href: `#/machines?host=${encodeURIComponent(host.name)}`, onclick: pick(host) }, host.name), " ",
      badges(own(host).map((each) => incidentLink(each.id, badge(each.state, each.closed ? `was slow in ${day(each.began).slice(0, 7)}` : "slow"))))],
    percent(host.offset),
    sparkline(host.own.slice(-TREND_DAYS), own(host).some((each) => !each.closed) ? "bad" : "calm", "its last days with runs", 0.1),
    number(host.runs, 1), number(host.failures, 1), h("span.date", day(host.lastSeen)),
  ];
  return firstFew(hosts, 40, (some) => table(["Host", ">Against the others", "Trend", ">Runs", ">Failed", ">Last run"], some.map(cells)));
}

async function machinesPage() {
  const [suites, { incidents }] = await Promise.all([load("machines"), load("incidents")]);
  const title = heading("Machines", "How much longer a step takes on each host than on the others of its suite. Verdicts allow for it.");
  if (!suites.length) return [title, card(null, note("No run names its hosts. Runs that stepwatch launches do."))];
  const named = (suite) => suite.hosts.find((host) => host.name === param("host"));
  const suiteName = ({ suite, branch }) => dotted(suite, branch && `branch ${branch}`) || "All runs";
  const withChart = suites.some(named) ? suites.filter(named) : suites.slice(0, 1);
  return [
    title,
    param("host") && !suites.some(named) && h("p.warning", `This report has no host ${param("host")}.`),
    withChart.map((suite) => [suite, named(suite) ?? suite.hosts[0]])
      .map(([suite, host]) => h("section.card.host", h("h2", host.name, " ", h("small", suiteName(suite))), hostChart(host))),
    suites.map((suite) => card(suiteName(suite), hostsTable(suite.hosts, incidents, suite.suite))),
  ];
}
