// What differs between two runs. Any two can be chosen, so the difference is taken here, of what the report has worked out for each.
"use strict";

const kindOf = (key) => key.split(".")[0];
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

function differences(before, after) {
  return [...new Set([...before.keys(), ...after.keys()])]
    .map((key) => ({ key, before: before.get(key), after: after.get(key) }))
    .filter((each) => !same(each.before, each.after))
    .sort((a, b) => byText(a.key, b.key));
}

const knownDifferences = (before, after) => differences(before, after).filter((each) => each.before != null && each.after != null);

/** Of two records. What one run never got to tell is no change, and nor is a value whose gist is the same. */
function suspectsBetween(a, b) {
  const [kindsOfA, kindsOfB] = [a, b].map(({ suspects }) => new Set([...suspects.keys()].map(kindOf)));
  const isTold = ({ key, before, after }) => (before != null && after != null) || site.setOrAbsent.includes(kindOf(key)) ||
    (key.includes(".") && kindsOfA.has(kindOf(key)) && kindsOfB.has(kindOf(key)));
  const withLink = (each) => ({ ...each, link: a.links.has(each.key) && b.links.has(each.key) && `${b.links.get(each.key)}${each.before}...${each.after}` });
  const rank = ({ key }) => site.suspectKinds.findIndex((kind) => key.startsWith(kind));
  const found = (kindsOfA.size && kindsOfB.size ? differences(a.suspects, b.suspects) : [])
    .filter((each) => isTold(each) && !same(a.gists.get(each.key), b.gists.get(each.key)))
    .map(withLink).sort((one, other) => rank(one) - rank(other));
  const setup = ({ facts, run }) => new Map([...site.workload.map((key) => [key, facts.get(key)]), ...Object.entries(run.series.row.labels)]);
  const ofSeries = knownDifferences(setup(a), setup(b)).filter(({ key }) => !found.some((each) => each.key === key));
  return [...ofSeries, ...found, ...fallenGauges(a.gauges, b.gauges)];
}

/** A gauge is [reading, doubt, text]. */
function fallenGauges(old, now) {
  return [...old].filter(([key]) => now.has(key)).flatMap(([key, [was, doubt, before]]) => {
    const [is, otherDoubt, after] = now.get(key);
    return 1 - is / was > Math.hypot(doubt, otherDoubt) ? [{ key, before, after }] : [];
  });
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
