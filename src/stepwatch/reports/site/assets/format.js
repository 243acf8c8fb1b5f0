// Figures, dates and names as people read them.
"use strict";

const UNKNOWN = "–";
const numberFormats = new Map();
const inWords = new Intl.NumberFormat("en", { notation: "compact", compactDisplay: "long", maximumSignificantDigits: 4 }).format;
const byText = new Intl.Collator("en", { numeric: true }).compare;

function number(value, digits = 4) {
  if (value == null) return UNKNOWN;
  const magnitude = Math.floor(Math.log10(Math.abs(value.toPrecision(digits))));
  const decimals = value ? Math.min(Math.max(digits - 1 - magnitude, 0), 9) : 0;
  if (!numberFormats.has(decimals)) {
    const fixed = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
    numberFormats.set(decimals, new Intl.NumberFormat("en", fixed));
  }
  return numberFormats.get(decimals).format(value);
}

function inUnit(value, unit, digits = 4) {
  if (value == null) return UNKNOWN;
  if (unit === "fraction") return `${number(value * 100, digits - 1)}%`;
  if (unit === "bytes") return `${number(value / 2 ** 30, digits)} GiB`;
  if (unit !== "s") return number(value, digits);
  return value && Math.abs(value) < 0.99995 ? `${number(value * 1000, digits)} ms` : `${number(value, digits)} s`;
}

/** A user's own unit follows the figure. A rate has its unit in its title. */
function figure(metric, value, digits = 4) {
  const spelled = ["fraction", "bytes", "s"].includes(metric.unit) || metric.title.startsWith(metric.unit) || value == null;
  return inUnit(value, metric.unit, digits) + (spelled ? "" : ` ${metric.unit}`);
}

const nameOf = (metric) => metric.headline ?? metric.title;

/** A built-in metric's name may begin a sentence. A user's own stays as it is spelled. */
const headingOf = (metric) => (Object.values(site.metrics).some((known) => known.title === metric.title) ? capital(nameOf(metric)) : nameOf(metric));

function percent(share) {
  if (share == null) return UNKNOWN;
  return `${share <= -0.00005 ? "−" : "+"}${Math.abs(share * 100).toFixed(Math.abs(share) < 0.001 ? 2 : 1)}%`;
}

/** A change in cost, where +0.05 is 5% worse. */
function sizeOf(change, isSpeed = true, worse = change > 0) {
  const word = isSpeed ? (worse ? "slower" : "faster") : worse ? "worse" : "better";
  return change == null ? word : `${percent(change).slice(1)} ${word}`;
}

const DAY = 86400;
const count = (n, noun) => `${number(n, 1)} ${noun}${n === 1 ? "" : "s"}`;
const day = (time) => new Date(time * 1000).toISOString().slice(0, 10);
const moment = (time) => `${day(time)} ${new Date(time * 1000).toISOString().slice(11, 16)} UTC`;
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const dotted = (...parts) => present(parts).join(" · ");
const shortId = (id) => id.slice(0, 8);
const labelText = (labels) => dotted(Object.entries(labels).map(([key, value]) => `${key} ${value}`));
const acceleratorOf = (row) => String(row.accelerator ?? row.architecture ?? "unnamed hardware");

function hardwareOf(row) {
  const name = row.accelerator ?? row.architecture;
  return row.devices && name ? `${row.devices} × ${name}` : name ?? (row.devices ? count(row.devices, "device") : "");
}

function valueText(value) {
  if (value == null) return "not set";
  if (typeof value === "number") return Math.abs(value) >= 1e9 ? inWords(value) : Number.isInteger(value) && value < 1e6 ? String(value) : number(value, 5);
  if (typeof value !== "object") return String(value);
  const parts = Array.isArray(value) ? value.map(valueText) : Object.entries(value).map(([key, each]) => `${key} ${valueText(each)}`);
  return parts.join(", ") || "none";
}

/** With its unit, where it has one. */
function factText(key, value) {
  const unit = typeof value === "number" && Object.hasOwn(site.factUnits, key) && site.factUnits[key];
  return ["bytes", "s"].includes(unit) ? inUnit(value, unit) : valueText(value) + (unit ? ` ${unit}` : "");
}

/** Commits and digests by their first characters, and any long value cut. */
function brief(value) {
  const text = valueText(value).replace(/\b([0-9a-f]{10})[0-9a-f]{30,54}\b/g, "$1");
  return text.length > 70 ? `${text.slice(0, 69)}…` : text;
}
