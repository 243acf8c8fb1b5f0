// The filter of series. It takes a selection as the command line does, and any other word is a piece of text to look for.
"use strict";

/** A shell's pattern: `*`, `?` and `[abc]`. Every `*` but the last takes as little as it can, so no pattern is slow. */
function globMatcher(pattern) {
  const tokens = pattern.match(/\[!?[^\]]+\]|[^]/g) ?? [];
  const fits = (token, character) => (token.length === 1 ? token === "?" || token === character : inSet(token.slice(1, -1), character));
  return (text) => {
    let at = 0, next = 0, star = -1, taken = 0;
    while (at < text.length) {
      if (tokens[next] === "*") [star, taken, next] = [next, at, next + 1];
      else if (next < tokens.length && fits(tokens[next], text[at])) [at, next] = [at + 1, next + 1];
      else if (star < 0) return false;
      else [next, at, taken] = [star + 1, taken + 1, taken + 1];
    }
    return tokens.slice(next).every((token) => token === "*");
  };
}

function inSet(set, character) {
  if (set.startsWith("!")) return !inSet(set.slice(1), character);
  return [...set.matchAll(/([^])-([^])|[^]/g)].some(([one, low, high]) => (low ? low <= character && character <= high : one === character));
}

const termsIn = (text) => text.replace(/([^\s,=[\]]*)\[([^[\]]*=[^[\]]*)\]/g, "$1,$2").split(/[\s,]+/).filter(Boolean);
const keyOf = (term) => (term === "latest" ? term : term.includes("=") ? term.split("=")[0].replace(/!$/, "") : null);
const isName = (word) => /[*?[]/.test(word) || site.series.some((row) => row.name === word);

/** Names and patterns are alternatives, and so are the values of one key. Everything else must hold. */
function rowsSelectedBy(terms) {
  const words = terms.filter((term) => !keyOf(term));
  const names = words.filter(isName).map((word) => [word, globMatcher(word)]);
  const pieces = words.filter((word) => !isName(word)).map((word) => word.toLowerCase());
  const byKey = groupBy(terms.filter(keyOf), (term) => term.split("=")[0]);
  function meets(row, key, own) {
    const value = Object.hasOwn(row.terms, keyOf(own[0])) ? row.terms[keyOf(own[0])] : "";
    const patterns = own.map((term) => term.slice(key.length + 1));
    return patterns.some((pattern) => pattern === value || (value !== "" && globMatcher(pattern)(value))) !== key.endsWith("!");
  }
  return site.series.filter((row) => {
    const described = dotted(row.title, row.model, row.suite, hardwareOf(row), labelText(row.labels), row.version).toLowerCase();
    return (!names.length || names.some(([word, matches]) => word === row.name || matches(row.name) || matches(row.title))) &&
      pieces.every((piece) => described.includes(piece)) && [...byKey].every(([key, own]) => meets(row, key, own));
  });
}

/** Whether one line of an incident's words has each word of a text. Pages and commands cut a commit short. */
function mentions(lines, text) {
  const words = text.toLowerCase().split(/[\s…]+/);
  return lines.split("\n").some((line) => words.every((word) => line.includes(word)));
}

/**
 * The series that a text names or selects, as {rows, refusal, byIncident}. Where it does neither, they are those with an
 * incident that has the text: as a suspect, an owner, a ticket or a note.
 */
function filtered(text) {
  const whole = text.trim(), terms = termsIn(whole), named = site.series.filter((row) => row.names.includes(whole));
  const unknown = terms.find((term) => keyOf(term) && !site.series.some((row) => Object.hasOwn(row.terms, keyOf(term))));
  const selected = unknown ? [] : rowsSelectedBy(terms), rows = selected.length ? selected : named;
  if (rows.length) return { rows: new Set(rows) };
  const hit = site.series.filter((row) => row.incidentWords.some((words) => mentions(words, whole)));
  const refusal = !hit.length && unknown && `“${unknown}” is not offered here: the filter goes by each series' newest run. The command line takes any selection.`;
  return { rows: new Set(hit), refusal, byIncident: true };
}

function filterField(update) {
  const input = { type: "search", value: param("q"), "aria-label": "Filter", placeholder: "llama* jax=0.8.2", oninput: (event) => update({ q: event.target.value }) };
  return h("label.field.wide", h("span", "Filter"), h("input", input));
}
