// Pointing at a chart's dots: by mouse, by touch and by keyboard.
"use strict";

const DOUBLE_CLICK = 400; // ms that a click on a zoomed chart waits for a second one
const REACH = 40; // px from a dot within which a click opens it

/** Each is {i, value, track}: its place on the x axis, and the series that it belongs to. By track, left to right. */
function dotsOf(spec) {
  const tracks = [...groupBy(spec.lines, (each) => each.track ?? 0)];
  return tracks.flatMap(([track, lines]) => spec.x.flatMap((at, i) => {
    const value = lines.map((each) => each.values[i]).find((each) => each != null);
    return value == null ? [] : [{ i, value, track }];
  }));
}

function followPointer(box, plot, spec, { isZoomed, zoomOut }) {
  const dots = dotsOf(spec), ring = h("div.ring", { hidden: true }), tip = h("div.tip", { role: "status", hidden: true });
  let current = null, touched = false, opening;
  plot.over.append(ring);
  box.append(tip);
  const visible = () => dots.filter(({ i }) => spec.x[i] >= plot.scales.x.min && spec.x[i] <= plot.scales.x.max);
  const placeOf = ({ i, value }) => [plot.valToPos(spec.x[i], "x"), Math.min(Math.max(plot.valToPos(value, "y"), 7), plot.over.clientHeight - 7)];
  const least = (some, measure) => some.map((dot) => [measure(dot), dot]).reduce((a, b) => (b[0] < a[0] ? b : a), [Infinity, null]);

  /** Its distance, and the dot. */
  function nearest(event) {
    const { left, top } = plot.over.getBoundingClientRect();
    return least(visible(), (dot) => {
      const [x, y] = placeOf(dot);
      return Math.hypot(x - (event.clientX - left), spec.byX ? 0 : y - (event.clientY - top));
    });
  }

  function show(dot) {
    ring.hidden = tip.hidden = !dot;
    if (dot && dot !== current) fill(tip, spec.tip(dot), touched && spec.link && action(spec.link(dot), "Open this run"));
    current = dot;
    if (!dot) return;
    const [x, y] = placeOf(dot), at = plot.over.offsetLeft + x, beside = at > box.clientWidth / 2 ? at - tip.offsetWidth - 14 : at + 14;
    Object.assign(ring.style, { left: `${x}px`, top: `${y}px` });
    tip.style.left = `${Math.max(Math.min(beside, box.clientWidth - tip.offsetWidth), 0)}px`;
    tip.style.top = `${y < tip.offsetHeight + 30 ? y + 28 : y - tip.offsetHeight - 6}px`;
  }

  /** A tap only shows the dot, with a link. On a zoomed chart, a click may be the first of two. */
  function onClick(event) {
    const [distance, dot] = nearest(event);
    show(dot);
    clearTimeout(opening);
    if (!spec.link || touched || distance > REACH || event.detail > 1) return;
    opening = setTimeout(() => box.isConnected && (location.hash = spec.link(dot)), isZoomed() ? DOUBLE_CLICK : 0);
  }

  /** Left and right go along a series, and up and down to the next series. */
  function dotForKey({ key, shiftKey }) {
    const shown = visible(), tracks = [...new Set(shown.map((dot) => dot.track))], here = shown.includes(current) ? current : null;
    const turn = here ? ({ ArrowDown: 1, ArrowUp: -1 }[key] ?? 0) : 0;
    const track = tracks.at((Math.max(tracks.indexOf(here?.track), 0) + turn) % tracks.length);
    const along = shown.filter((dot) => dot.track === track), now = along.indexOf(here), stride = shiftKey ? 10 : 1;
    if (turn && tracks.length > 1) return least(along, (dot) => Math.abs(spec.x[dot.i] - spec.x[here.i]))[1];
    const wanted = { ArrowLeft: here ? now - stride : Infinity, ArrowRight: here ? now + stride : 0, Home: 0, End: Infinity }[key];
    return wanted == null ? null : along[Math.min(Math.max(wanted, 0), along.length - 1)];
  }

  function onKey(event) {
    if (event.target !== box) return;
    if (event.key === "Escape") zoomOut();
    if (event.key === "Enter" && current && spec.link) location.hash = spec.link(current);
    const dot = dotForKey(event);
    if (!dot) return;
    event.preventDefault();
    show(dot);
  }

  plot.over.classList.toggle("opens", Boolean(spec.link));
  plot.over.addEventListener("pointerdown", (event) => (touched = event.pointerType !== "mouse"));
  plot.over.addEventListener("pointermove", (event) => event.pointerType === "mouse" && show(event.buttons ? null : nearest(event)[1]));
  plot.over.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && show(null));
  plot.over.addEventListener("click", onClick);
  plot.over.addEventListener("dblclick", zoomOut);
  box.addEventListener("keydown", onKey);
  box.addEventListener("focusout", (event) => box.contains(event.relatedTarget) || touched || show(null));
  (plot.hooks.setScale ??= []).push((_, scale) => scale === "x" && show(null));
}
