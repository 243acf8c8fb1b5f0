// What a night costs, and where it could cost less.
"use strict";

async function costPage() {
  const { answer, saves, series } = await load("cost");
  if (!answer) return [heading("Cost", "No run tells both its wall time and its number of devices."), card(null, note("Runs that stepwatch launches do, and so do logs with timestamps."))];
  const parts = Object.keys(series[0].shares), hours = (value) => number(value, 3);
  const told = new Set(series.map(({ key }) => key)), untold = site.series.filter((row) => VERDICTS.has(row.verdict) && !told.has(row.key));
  const cells = (each) => [
    [h("a", { href: `${toSeries(each.key)}?metric=device_hours` }, site.byKey.get(each.key).title), each.shorter && note(`${each.shorter}.`)],
    hours(each.hours), ...parts.map((part) => (each.shares[part] === null ? UNKNOWN : `${Math.round(each.shares[part] * 100)}%`)),
  ];
  return [
    heading(capital(answer), saves > 0 && `Shorter runs would have given the same step times, and saved ${hours(saves)} device-hours each time that all cases ran.`),
    untold.length > 0 && h("p.warning", `This leaves out ${count(untold.length, "case")} with no known wall time or number of devices, such as `, seriesLink(untold[0]), "."),
    card(null, firstFew(series, 40, (some) => table(["Case", ">Device-hours a night", ...parts.map((part) => `>${capital(part)}`)], some.map(cells)))),
    note("Each figure is the mean of a case's seven newest nights. Start-up lasts until the end of the first step, and is unknown unless every good run tells when that was."),
  ];
}
