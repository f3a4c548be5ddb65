// The map of the actors that have x and y. As on a screen, y grows downwards.

import { $, colourOf, fill, h, pen, roundStep, svg, swatch, theme, write } from "./dom.js";
import { panzoom } from "./panzoom.js";

const SHAPES = [
  "M-1 0a1 1 0 1 0 2 0a1 1 0 1 0-2 0", // disc
  "M0-1.2L1.15 .9H-1.15z", // triangle
  "M-.9-.9h1.8v1.8h-1.8z", // square
  "M0-1.25L1.1 0L0 1.25L-1.1 0z", // diamond
  "M-1-.7L-.7-1L0-.3L.7-1L1-.7L.3 0L1 .7L.7 1L0 .3L-.7 1L-1 .7L-.3 0z", // cross
  "M0 1.2L1.15-.9H-1.15z", // triangle, upside down
  "M-1.1 0a1.1 1.1 0 1 0 2.2 0a1.1 1.1 0 1 0-2.2 0M-.6 0a.6 .6 0 1 1 1.2 0a.6 .6 0 1 1-1.2 0", // ring
  "M-.3-1.2h.6v.9h.9v.6h-.9v.9h-.6v-.9h-.9v-.6h.9z", // plus
];
const NAMED = new Map(Object.entries({ red: "#e5484d", blue: "#3b82f6", green: "#30a46c", yellow: "#d9b821", orange: "#f08c2e", purple: "#9b6bdf" }));
const CROWD = 4000; // with more points than this in sight, shapes could not be told apart

function unpack(text, Type) {
  const binary = atob(text), bytes = new Uint8Array(binary.length);
  for (let place = 0; place < bytes.length; place++) bytes[place] = binary.charCodeAt(place);
  return new Type(bytes.buffer);
}

export function map(page) {
  const canvas = $("plot"), stage = canvas.parentElement;
  const lenses = { colour: "", shape: "" }; // "" leaves the choice to the server
  const numbers = new Map(); // for each lens, the classes in the order of their first sighting
  let points = null, bounds = null, project = null;
  const view = panzoom(stage, draw, (event) => {
    const place = nearest(event);
    if (place >= 0) page.choose(points.ids[place]);
  });

  function numberOf(lens, name) {
    if (!numbers.has(lens)) numbers.set(lens, new Map());
    const seen = numbers.get(lens);
    if (!seen.has(name)) seen.set(name, seen.size);
    return seen.get(name);
  }

  function nearest(event) {
    const box = canvas.getBoundingClientRect();
    let best = -1, least = 12;
    points?.ids.forEach((_, place) => {
      const [x, y] = project(place), distance = Math.hypot(x - event.clientX + box.left, y - event.clientY + box.top);
      if (distance < least) [best, least] = [place, distance];
    });
    return best;
  }

  /** The bounds only grow, so that the ground does not shift under the actors. */
  function measure() {
    const { xs, ys } = points;
    bounds ??= { left: Infinity, right: -Infinity, top: Infinity, bottom: -Infinity };
    for (let place = 0; place < xs.length; place++) {
      if (!(Math.abs(xs[place]) < 1e100 && Math.abs(ys[place]) < 1e100)) continue;
      [bounds.left, bounds.right] = [Math.min(bounds.left, xs[place]), Math.max(bounds.right, xs[place])];
      [bounds.top, bounds.bottom] = [Math.min(bounds.top, ys[place]), Math.max(bounds.bottom, ys[place])];
    }
  }

  function grid(context, width, height, scale, left, top) {
    const step = roundStep(60 / scale), text = (value) => String(Number(value.toPrecision(10)));
    for (const [origin, length, upright] of [[left, width, true], [top, height, false]]) {
      for (let line = 0, first = Math.ceil(-origin / scale / step); line < length / 60 + 1; line++) {
        const value = (first + line) * step, at = Math.round(origin + value * scale);
        context.fillStyle = theme("line");
        context.globalAlpha = 0.6;
        context.fillRect(...(upright ? [at, 0, 1, height] : [0, at, width, 1]));
        context.fillStyle = theme("faint");
        context.globalAlpha = 0.8;
        if (upright ? at > 24 : at < height - 16) context.fillText(text(value), ...(upright ? [at + 3, height - 4] : [3, at - 3]));
      }
    }
    context.globalAlpha = 1;
  }

  function draw() {
    const [context, width, height] = pen(canvas);
    project = () => [NaN, NaN];
    if (!points || !width || !height || !(bounds.left <= bounds.right)) return;
    const { ids, xs, ys, colours, shapes } = points;
    const fitted = Math.min((width - 30) / (bounds.right - bounds.left), (height - 30) / (bounds.bottom - bounds.top));
    const scale = (fitted > 0 && fitted < 1e100 ? fitted : 20) * view.scale;
    const left = width / 2 + view.x - ((bounds.left + bounds.right) / 2) * scale;
    const top = height / 2 + view.y - ((bounds.top + bounds.bottom) / 2) * scale;
    project = (place) => [left + xs[place] * scale, top + ys[place] * scale];
    grid(context, width, height, scale, left, top);

    const radius = Math.min(Math.max(0.14 * Math.sqrt((width * height) / ids.length) * Math.sqrt(view.scale), 1), 6);
    const groups = new Map();
    let inSight = 0;
    for (let place = 0; place < ids.length; place++) {
      const [x, y] = project(place), key = colours[place] * 256 + shapes[place];
      if (!(x > -9 && x < width + 9 && y > -9 && y < height + 9)) continue;
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(x, y);
      inSight++;
    }
    const ratio = devicePixelRatio;
    const faded = (key) => Number(points.names[0][key >> 8][2] || points.names[1][key % 256][2]);
    for (const [key, places] of [...groups].sort(([a], [b]) => faded(b) - faded(a))) {
      const outline = new Path2D(points.outlines[key % 256]);
      context.globalAlpha = faded(key) ? 0.22 : 1;
      context.fillStyle = points.inks[key >> 8];
      for (let place = 0; place < places.length; place += 2) {
        if (inSight > CROWD) context.fillRect(places[place] - radius, places[place + 1] - radius, 2 * radius, 2 * radius);
        else {
          context.setTransform(radius * ratio, 0, 0, radius * ratio, places[place] * ratio, places[place + 1] * ratio);
          context.fill(outline);
        }
      }
    }
    context.setTransform(ratio, 0, 0, ratio, 0, 0);
    context.globalAlpha = 1;
    const chosen = ids.indexOf(page.chosen);
    if (chosen < 0) return;
    context.beginPath();
    context.arc(...project(chosen), radius + 5, 0, 2 * Math.PI);
    [context.strokeStyle, context.lineWidth] = [theme("ink"), 2];
    context.stroke();
  }

  function show(found) {
    points = null;
    if (found) $("map").hidden = false;
    else return draw(fill($("map-legend"), []));
    const { colour, shape } = found;
    const inks = colour.legend.map(([name, number]) => NAMED.get(name) ?? colourOf(number ?? numberOf(colour.lens, name)));
    const outlines = shape.legend.map(([name]) => SHAPES[shape.legend.length > 1 ? numberOf(shape.lens, name) % SHAPES.length : 0]);
    points = {
      ids: unpack(found.ids, Uint32Array), xs: unpack(found.xs, Float64Array), ys: unpack(found.ys, Float64Array),
      colours: unpack(colour.column, Uint8Array), shapes: unpack(shape.column, Uint8Array),
      inks, outlines, names: [colour.legend, shape.legend],
    };
    for (const name of Object.keys(lenses)) {
      fill($(name), Object.entries(found.lenses), ([value, text]) => new Option(text, value));
      if (document.activeElement !== $(name)) $(name).value = found[name].lens;
    }
    const byName = (a, b) => a[0].localeCompare(b[0]);
    const keys = [
      ...colour.legend.map(([name], place) => [name, inks[place], null]).sort(byName),
      ...(shape.legend.length > 1 ? shape.legend.map(([name], place) => [name, null, outlines[place]]).sort(byName) : []),
    ];
    fill($("map-legend"), keys, ([name, ink, d]) => h("span", ink ? swatch(ink) : svg("svg", { viewBox: "-1.3 -1.3 2.6 2.6" }, svg("path", { d })), name));
    write($("map-note"), found.stride > 1 ? `one actor in ${found.stride}` : "");
    measure();
    draw();
  }

  stage.addEventListener("pointermove", (event) => {
    const place = nearest(event);
    $("tip").hidden = place < 0;
    stage.style.cursor = place < 0 ? "" : "pointer";
    if (place < 0) return;
    const [colours, shapes] = points.names, where = [points.xs[place], points.ys[place]].map((value) => Number(value.toFixed(2)));
    write($("tip"), `${colours[points.colours[place]][0]} · ${shapes[points.shapes[place]][0]} · ${where.join(", ")}`);
  });
  stage.onpointerleave = () => ($("tip").hidden = true);
  stage.addEventListener("dblclick", () => {
    if (!points) return;
    bounds = null;
    measure();
    draw();
  });
  for (const name of Object.keys(lenses)) $(name).onchange = () => page.refresh((lenses[name] = $(name).value));
  return { show, draw, lenses };
}
