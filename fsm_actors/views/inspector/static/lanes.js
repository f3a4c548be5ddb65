// The lanes of a life: one for each region, with a band for each stay in a state, and a last one for mail from others.

import { $, colourOf, count, duration, fill, h, pen, roundStep, theme } from "./dom.js";

const GRAIN = 3; // pixels within which the server merges changes
const SHORTEST = 0.001; // seconds that the lanes can be zoomed in to

/** `go(step)` goes to a step, `hop(by, lane)` along a lane, and `changed()` is called after a zoom or a drag. */
export function lanes({ go, hop, changed }) {
  const holder = $("lanes"), axis = $("life-axis");
  let life = null, now = 0, zoomed = null, drag = null;

  const span = () => zoomed ?? life.span;
  const across = (time) => ((time - span()[0]) / (span()[1] - span()[0])) * axis.clientWidth;
  const offset = (event) => event.clientX - axis.getBoundingClientRect().left;
  const isMail = (number) => number === life.lanes.length - 1;

  function look(start, length) {
    const [first, last] = life.span, from = Math.min(Math.max(start, first), last - length);
    zoomed = length < last - first ? [from, from + length] : null;
    draw();
    changed();
  }

  /** The moment under the pointer stays where it is. Without a pointer, the present comes to the middle. */
  function zoom(factor, x) {
    if (!life) return;
    const [start, end] = span(), length = Math.max((end - start) / factor, SHORTEST), share = x / axis.clientWidth;
    look(x === undefined ? now - length / 2 : start + share * (end - start - length), length);
  }

  function bandAt(number, x) {
    const { bands } = life.lanes[number], away = ([time]) => Math.abs(across(time) - x);
    if (isMail(number)) return bands.filter((band) => away(band) < 8).sort((a, b) => away(a) - away(b))[0];
    return bands.findLast(([time]) => across(time) <= x + 1);
  }

  function paintStates(context, bands, height) {
    context.font = "11px system-ui, sans-serif";
    bands.forEach(([time, , state, changes], place) => {
      const left = Math.max(across(time), -1), right = Math.min(across(bands[place + 1]?.[0] ?? (life.complete ? Infinity : life.until)), axis.clientWidth);
      const width = Math.max(right - left, GRAIN), crowded = changes > 2 && width < 3 * GRAIN;
      if (state === null && !crowded) return;
      const [name, , colour] = crowded ? ["", "", -1] : life.states[state];
      context.fillStyle = colourOf(colour, name);
      context.fillRect(left, 0, crowded ? width : width - 1, height);
      context.fillStyle = "#10151c";
      if (context.measureText(name).width + 7 < width) context.fillText(name, left + 4, height / 2 + 4);
    });
  }

  function paint(canvas, { bands }, number) {
    const [context, width, height] = pen(canvas);
    context.fillStyle = theme("sunken");
    context.fillRect(0, 0, life.complete ? width : across(life.until), height);
    context.fillStyle = theme("accent");
    if (isMail(number)) for (const [time] of bands) context.fillRect(across(time) - 1, 2, GRAIN, height - 4);
    else paintStates(context, bands, height);
    context.fillStyle = theme("ink");
    context.fillRect(across(now) - 1, 0, 2, height);
  }

  function paintAxis() {
    const [context, width, height] = pen(axis), [start, end] = span(), step = roundStep((90 * (end - start)) / width);
    const digits = Math.max(-Math.floor(Math.log10(step)), 0);
    context.fillStyle = theme("faint");
    for (let mark = Math.ceil(start / step); across(mark * step) < width - 30; mark++) {
      context.fillRect(across(mark * step), 0, 1, height);
      context.fillText(duration(mark * step, digits), across(mark * step) + 4, height - 2);
    }
  }

  function frame([name, number]) {
    const canvas = h("canvas"), lane = h("div.lane", h("span", name), canvas);
    Object.assign(lane, { tabIndex: 0, role: "group", ariaLabel: `${name}; the left and right arrows go from change to change` });
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      drag = { x: event.clientX, span: span(), moved: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const [time, , state, changes] = bandAt(number, offset(event)) ?? [];
      const what = changes > 2 ? `${count(changes)} ${isMail(number) ? "events" : "changes"}` : life.states[state]?.[1];
      canvas.title = time === undefined ? "" : [what, duration(time)].filter(Boolean).join(" from ");
      if (!drag || !(drag.moved ||= Math.abs(event.clientX - drag.x) > 4)) return;
      const length = drag.span[1] - drag.span[0];
      look(drag.span[0] - ((event.clientX - drag.x) / axis.clientWidth) * length, length);
    };
    canvas.onpointerup = (event) => {
      const band = drag && !drag.moved && bandAt(number, offset(event));
      drag = null;
      if (band) go(band[1]);
    };
    canvas.onpointercancel = () => (drag = null);
    lane.onkeydown = (event) => {
      const action = {
        ArrowLeft: () => hop(-1, number), ArrowRight: () => hop(1, number), Home: () => hop(-Infinity, number), End: () => hop(Infinity, number),
        ArrowUp: () => lane.previousSibling?.focus(), ArrowDown: () => lane.nextSibling?.focus(),
        "+": () => zoom(2), "=": () => zoom(2), "-": () => zoom(0.5), 0: () => zoom(0),
      }[event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    };
    return lane;
  }

  function draw() {
    fill(holder, life?.lanes.map(({ name }, number) => [name, number]) ?? [], frame);
    $("life-fit").disabled = $("life-out").disabled = !zoomed;
    if (!life || !axis.clientWidth) return pen(axis);
    life.lanes.forEach((lane, number) => paint(holder.children[number].lastChild, lane, number));
    paintAxis();
  }

  /** A zoomed view follows the present when that moves out of it. */
  function show(latest, time) {
    const moved = time !== now;
    [life, now] = [latest, time];
    if (!life) zoomed = null;
    if (moved && zoomed && (now < zoomed[0] || now > zoomed[1])) zoom(1);
    else draw();
  }

  holder.addEventListener("wheel", (event) => {
    if (!event.target.matches("canvas")) return;
    event.preventDefault();
    zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.1 : 0.004)), offset(event));
  }, { passive: false });
  $("life-in").onclick = () => zoom(4);
  $("life-out").onclick = () => zoom(0.25);
  $("life-fit").onclick = () => zoom(0);
  new ResizeObserver(draw).observe(axis);
  const wanted = () => ({ start: zoomed?.[0], end: zoomed?.[1], columns: Math.min(Math.ceil(axis.clientWidth / GRAIN), 2000) });
  return { show, wanted };
}
