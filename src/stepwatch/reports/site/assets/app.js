// Draws the page that the address names.
"use strict";

const PAGES = new Map(Object.entries({
  "": overviewPage, incidents: incidentsPage, incident: incidentPage, series: seriesPage, run: runPage, compare: comparePage,
  table: tablePage, sweeps: sweepsPage, machines: machinesPage, cost: costPage, tunings: tuningsPage, tuning: tuningPage,
}));
const main = document.querySelector("main");
let renders = 0;

function showError(error) {
  fill(main, heading("This page cannot be shown", error.message, action("#/", "Overview")));
  if (error.constructor !== Error) console.error(error);
}

const places = new Map(); // by entry of the browser's history: how far down it was left
let entry;

/** Note where the last entry was left, and return where this one was, if it has been shown before. */
function enter() {
  places.set(entry, scrollY);
  entry = history.state?.entry ?? Math.random();
  history.replaceState({ entry }, "");
  return places.get(entry);
}

/** With `stay`, the scroll position and the focused control are kept. A link with a filter opens at what it filters. */
async function render({ stay = false } = {}) {
  const { page, parts } = address(), turn = ++renders, focused = document.activeElement.getAttribute("aria-label");
  const top = stay ? scrollY : enter();
  main.setAttribute("aria-busy", "true");
  const content = await (async () => (PAGES.get(page) ?? overviewPage)(...parts))().catch((error) => error);
  if (turn !== renders) return;
  if (content instanceof Error) showError(content);
  else fill(main, content);
  fitTables();
  drawCharts();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = [`#/${page}`, `#/${page}s`].includes(link.hash) ? "page" : null;
  document.title = `${main.querySelector("h1").firstChild.textContent} · stepwatch`;
  if (stay) [...main.querySelectorAll("select, input")].find((each) => focused && each.ariaLabel === focused)?.focus();
  else if (turn > 1) main.focus({ preventScroll: true });
  if (top == null && main.querySelector(".linked")) main.querySelector(".linked").scrollIntoView();
  else scrollTo(0, top ?? 0);
  main.setAttribute("aria-busy", "false");
}

/** The system's theme, until the button is used. A sandboxed page has no storage, and forgets the choice. */
function applyTheme(chosen) {
  try {
    if (chosen) localStorage.setItem("stepwatch-theme", chosen);
    chosen ??= localStorage.getItem("stepwatch-theme");
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
  document.documentElement.dataset.theme = chosen ?? (darkSystem.matches ? "dark" : "light");
  if (site) render({ stay: true });
}

history.scrollRestoration = "manual";
new MutationObserver(fitTables).observe(main, { childList: true, subtree: true, attributeFilter: ["open"] });
addEventListener("resize", fitTables);
const darkSystem = matchMedia("(prefers-color-scheme: dark)");
darkSystem.addEventListener("change", () => applyTheme());
document.querySelector("#theme").addEventListener("click", () => applyTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark"));
applyTheme();
loadSite().then(() => {
  const runs = site.series.reduce((sum, row) => sum + row.runs, 0);
  fill(document.querySelector("footer"), dotted(`Written ${moment(site.generated)}`, `${number(site.series.length, 1)} series`, count(runs, "run"), "charts by uPlot"));
  addEventListener("hashchange", () => render());
  render();
}, showError);
