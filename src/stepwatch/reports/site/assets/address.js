// All state lives in the address: #/page/argument?key=value.
"use strict";

function address() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  const [page, ...parts] = path.split("/");
  return { page, parts, query: new URLSearchParams(query.join("?")) };
}

const param = (name) => address().query.get(name) ?? "";

/** Change the query without a new entry in the browser's history. Empty values are dropped. */
function remember(changes) {
  const { page, parts, query } = address();
  for (const [name, value] of Object.entries(changes)) value ? query.set(name, value) : query.delete(name);
  history.replaceState(history.state, "", `#/${[page, ...parts].join("/")}${String(query) && "?"}${query}`);
}

/** Remember a choice, and draw the page again with it. */
function choose(changes) {
  remember(changes);
  return render({ stay: true });
}

const toSeries = (key) => `#/series/${key}`;
const toRun = (key, id) => `#/run/${key}/${id}`;
const toIncident = (id) => `#/incident/${id}`;
const toCompare = (keyA, a, keyB, b) => `#/compare?a=${keyA}.${a}&b=${keyB}.${b}`;
