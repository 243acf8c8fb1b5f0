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

/** Names and patterns are alternatives, and so are the values of one key. Everything else must hold. */
function rowFilter(text) {
  const terms = text.replace(/([^\s,=[\]]*)\[([^[\]]*=[^[\]]*)\]/g, "$1,$2").split(/[\s,]+/).filter(Boolean);
  const isName = (word) => /[*?[]/.test(word) || site.series.some((row) => row.name === word);
  const words = terms.filter((term) => !term.includes("="));
  const names = words.filter(isName).map((word) => [word, globMatcher(word)]);
  const pieces = words.filter((word) => !isName(word)).map((word) => word.toLowerCase());
  const byKey = groupBy(terms.filter((term) => term.includes("=")), (term) => term.split("=")[0]);
  function meets(row, key, own) {
    const value = Object.hasOwn(row.terms, key.replace(/!$/, "")) ? row.terms[key.replace(/!$/, "")] : "";
    const patterns = own.map((term) => term.slice(key.length + 1));
    return patterns.some((pattern) => pattern === value || (value !== "" && globMatcher(pattern)(value))) !== key.endsWith("!");
  }
  return (row) => {
    const described = dotted(row.title, row.model, row.suite, hardwareOf(row), labelText(row.labels), row.version).toLowerCase();
    return (!names.length || names.some(([word, matches]) => word === row.name || matches(row.name) || matches(row.title))) &&
      pieces.every((piece) => described.includes(piece)) && [...byKey].every(([key, own]) => meets(row, key, own));
  };
}

function filterField(update) {
  const input = { type: "search", value: param("q"), "aria-label": "Filter", placeholder: "llama* jax=0.8.2", oninput: (event) => update({ q: event.target.value }) };
  return h("label.field.wide", h("span", "Filter"), h("input", input));
}
