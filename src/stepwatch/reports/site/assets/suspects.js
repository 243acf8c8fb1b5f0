// What differs between two runs. The suspects are those that `stepwatch compare` names, and a test holds the two together.
"use strict";

const kindOf = (key) => key.split(".")[0];
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

function differences(before, after) {
  return [...new Set([...before.keys(), ...after.keys()])]
    .map((key) => ({ key, before: before.get(key), after: after.get(key) }))
    .filter((each) => !same(each.before, each.after))
    .sort((a, b) => byText(a.key, b.key));
}

/** Of two records. What one run never got to tell is no change, and nor is a value whose gist is the same. */
function suspectsBetween(a, b) {
  const [kindsOfA, kindsOfB] = [a, b].map(({ suspects }) => new Set([...suspects.keys()].map(kindOf)));
  const isTold = ({ key, before, after }) => (before != null && after != null) || ["xla", "env"].includes(kindOf(key)) ||
    (key.includes(".") && kindsOfA.has(kindOf(key)) && kindsOfB.has(kindOf(key)));
  const isCommit = (text) => /^[0-9a-f]{7,64}$/.test(text);
  const withLink = ({ key, before, after }) =>
    ({ key, before, after, link: b.links.has(key) && isCommit(before) && isCommit(after) ? `${b.links.get(key)}${before}...${after}` : null });
  const rank = ({ key }) => site.suspectKinds.findIndex((kind) => key.startsWith(kind));
  const found = (kindsOfA.size && kindsOfB.size ? differences(a.suspects, b.suspects) : [])
    .filter((each) => isTold(each) && !same(a.gists.get(each.key), b.gists.get(each.key)))
    .map(withLink).sort((one, other) => rank(one) - rank(other));
  const setup = ({ facts, run }) => new Map([...site.workload.map((key) => [key, facts.get(key)]), ...Object.entries(run.series.row.labels)]);
  const ofSeries = differences(setup(a), setup(b))
    .filter(({ key, before, after }) => before != null && after != null && !found.some((each) => each.key === key));
  return [...ofSeries, ...found, ...slowerGpus(a.facts.get("gpu") ?? {}, b.facts.get("gpu") ?? {})];
}

/** A lower power cap, or a clock that is over 3% lower beyond what the jitter of its readings can explain. */
function slowerGpus(old, now) {
  const suspect = (key, field, unit) => ({ key, before: `${number(old[field], 1)} ${unit}`, after: `${number(now[field], 1)} ${unit}` });
  const jitter = 0.05 * Math.sqrt((Math.PI / 2) * (1 / (old.samples ?? 1) + 1 / (now.samples ?? 1)));
  return present([
    now.power_cap_watts > 0 && now.power_cap_watts < old.power_cap_watts && suspect("gpu.power_cap", "power_cap_watts", "W"),
    now.mhz > 0 && 1 - now.mhz / old.mhz > Math.hypot(0.03, 3 * jitter) && suspect("gpu.clock", "mhz", "MHz"),
  ]);
}

const changedBetween = (before, run) => (before ? suspectsBetween(recordOf(before), recordOf(run)) : []);

function suspectList(suspects, cases = 0) {
  const item = (each) => h("li",
    h("b", each.key), " ", h("code", { title: each.before }, brief(each.before)), " → ",
    h("code", { title: each.after }, brief(each.after)), " ", webLink(each.link, "commits"),
    each.cases < cases && h("small", ` in ${each.cases} of ${cases}`));
  return h("ul.suspects", suspects.map(item));
}

const someSuspects = (suspects, few, cases) =>
  (suspects.length ? firstFew(suspects, few, (some) => suspectList(some, cases)) : h("small", "Nothing recorded changed."));
