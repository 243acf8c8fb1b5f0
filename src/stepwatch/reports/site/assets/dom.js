// Elements are built here and only here. Strings become text nodes, so no data is ever read as markup.
"use strict";

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** h("a.tile", {href}, ...children). Attributes are optional; those named on… are listeners. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, children);
}

/** A link out of the site, or nothing where the address is not a web address. */
function webLink(address, text) {
  return /^https?:\/\//i.test(address ?? "") && h("a", { href: address, rel: "noopener noreferrer" }, text, "\u00a0↗");
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
