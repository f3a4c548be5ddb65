// The map: actors and the members of swarms as points, over the space. As on a screen, y grows downwards.

import { $, colourOf, count, fill, h, pen, svg, swatch, theme, unpack, write } from "./dom.js";
import { SHADE, drawNetwork, drawSurface, edges, graphOf, paint } from "./background.js";
import { extent, spiral } from "./layout.js";
import { call } from "./net.js";
import { panzoom } from "./panzoom.js";
import { drawSight } from "./senses.js";

const SHAPES = [
  "M-1 0a1 1 0 1 0 2 0a1 1 0 1 0-2 0", // disc
  "M0-1.2L1.15 .9H-1.15z", // triangle
  "M-.9-.9h1.8v1.8h-1.8z", // square
  "M0-1.25L1.1 0L0 1.25L-1.1 0z", // diamond
  "M0 1.2L1.15-.9H-1.15z", // triangle, upside down
  "M-1.1 0a1.1 1.1 0 1 0 2.2 0a1.1 1.1 0 1 0-2.2 0M-.6 0a.6 .6 0 1 1 1.2 0a.6 .6 0 1 1-1.2 0", // ring
  "M-.3-1.2h.6v.9h.9v.6h-.9v.9h-.6v-.9h-.9v-.6h.9z", // plus
  "M-1-.7L-.7-1L0-.3L.7-1L1-.7L.3 0L1 .7L.7 1L0 .3L-.7 1L-1 .7L-.3 0z", // cross; the last, as it suggests an end
];
const CROWD = 4000; // with more points than this in sight, shapes could not be told apart
const COATS = 37; // a crowd is painted a part of each class at a time, or the last class would hide the others
const NO_LAYER = "-";

const figure = (value) => (typeof value === "number" && !Number.isInteger(value) ? String(Number(value.toPrecision(4))) : String(value));

/** Moves points from their cell or node to the map, and spreads those that share one over a disc of that radius. */
function spread(xs, ys, place, radius) {
  const sharing = new Map(), across = xs.slice(), down = ys.slice();
  xs.forEach((x, point) => {
    const key = `${x} ${ys[point]}`;
    if (!sharing.has(key)) sharing.set(key, []);
    sharing.get(key).push(point);
  });
  for (const points of sharing.values()) {
    const [x, y] = place([xs[points[0]], ys[points[0]]]), reach = points.length > 1 ? radius : 0;
    points.forEach((point, number) => {
      const [dx, dy] = spiral(number, points.length);
      [across[point], down[point]] = [x + reach * dx, y + reach * dy];
    });
  }
  return [across, down];
}

export function map(page) {
  const canvas = $("plot"), stage = canvas.parentElement;
  const choices = { colour: "", shape: "", layer: "" }; // "" leaves the choice to the server
  const numbers = new Map(); // for each layer, its texts in the order of first sight
  let found = null, points = null, graph = null, picture = null, bounds = null, frame = null, fetching = false;
  const view = panzoom(stage, draw, (event) => {
    const place = nearest(event);
    if (place >= 0) page.choose(place < found.actors ? points.ids[place] : `${points.ids[place]}.${points.members[place - found.actors]}`);
  });

  const onMap = (point) => (graph ? [graph.xs[point[0]], graph.ys[point[0]]] : point);
  const pixel = (x, y) => [frame.left + x * frame.scale, frame.top + y * frame.scale];
  const project = (place) => pixel(points.across[place], points.down[place]);

  function numberOf(layer, name) {
    if (!numbers.has(layer)) numbers.set(layer, new Map());
    const seen = numbers.get(layer);
    if (!seen.has(name)) seen.set(name, seen.size);
    return seen.get(name);
  }

  function nearest(event) {
    if (!frame) return -1;
    const box = canvas.getBoundingClientRect();
    let best = -1, least = 12;
    points.ids.forEach((_, place) => {
      if (place === found.actors && best >= 0) least = 0; // an actor can be chosen in the midst of a swarm
      const [x, y] = project(place), distance = Math.hypot(x - event.clientX + box.left, y - event.clientY + box.top);
      if (distance < least) [best, least] = [place, distance];
    });
    return best;
  }

  /** Where the space has no edge the bounds only grow, so that the ground does not shift under the actors. */
  function measure() {
    const fixed = graph ? graph.sides.map(([low, high]) => [low - graph.spacing / 2, high + graph.spacing / 2]) : edges(found.space);
    bounds = [points.xs, points.ys].map((values, axis) => fixed[axis] ?? extent([...extent(values), ...(bounds?.[axis] ?? [])]));
  }

  function draw() {
    const [context, width, height] = pen(canvas);
    frame = null;
    if (!points || !width || !height || !bounds.every(([low, high]) => low <= high)) return;
    const [[west, east], [north, south]] = bounds, { space } = found;
    const fitted = Math.min((width - 30) / (east - west), (height - 30) / (south - north));
    const scale = (fitted > 0 && fitted < 1e100 ? fitted : 20) * view.scale;
    const left = width / 2 + view.x - ((west + east) / 2) * scale, top = height / 2 + view.y - ((north + south) / 2) * scale;
    frame = { left, top, scale, width, height };
    if (graph) drawNetwork(context, graph, frame);
    else drawSurface(context, space, picture, frame);

    const room = graph ? 0.3 * graph.spacing * scale : space?.kind === "grid" ? 0.42 * scale : Infinity;
    const usual = 0.14 * Math.sqrt((width * height) / points.ids.length) * Math.sqrt(view.scale);
    const radius = Math.max(Math.min(space?.kind === "grid" && points.alone ? Infinity : usual, Math.max(room, Math.min(usual, 2.5)), 6), 1);
    const chosen = found.chosen?.id === page.chosen ? found.chosen : null, sent = (point) => pixel(...onMap(point));
    drawPoints(context, radius);
    if (chosen) drawSight(context, space, graph, chosen, frame, sent, radius + 3);
    const place = points.ids.subarray(0, found.actors).indexOf(page.chosen);
    if (place < 0 && !chosen) return;
    context.beginPath();
    context.arc(...(place < 0 ? sent(chosen.at) : project(place)), radius + 5, 0, 2 * Math.PI);
    [context.strokeStyle, context.lineWidth] = [theme("ink"), 2];
    context.stroke();
  }

  function drawPoints(context, radius) {
    const { ids, colours, shapes } = points, { width, height } = frame;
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
    const sorted = [...groups].sort(([a], [b]) => faded(b) - faded(a)), coats = inSight > CROWD ? COATS : 1;
    for (let coat = 0; coat < coats; coat++) {
      for (const [key, places] of sorted) {
        const outline = coats > 1 ? null : new Path2D(points.outlines[key % 256]);
        context.globalAlpha = faded(key) ? 0.22 : 1;
        context.fillStyle = points.inks[key >> 8];
        for (let place = 2 * (coats - 1 - coat); place < places.length; place += 2 * coats) {
          if (!outline) context.fillRect(places[place] - radius, places[place + 1] - radius, 2 * radius, 2 * radius);
          else {
            context.setTransform(radius * ratio, 0, 0, radius * ratio, places[place] * ratio, places[place + 1] * ratio);
            context.fill(outline);
          }
        }
      }
    }
    context.setTransform(ratio, 0, 0, ratio, 0, 0);
    context.globalAlpha = 1;
  }

  /** A network comes in a request of its own, once. Until it is here, there is nowhere to put the points. */
  function hasGraph(key) {
    if (graph?.key !== key) graph = null;
    if (!key || graph) return true;
    if (!fetching) {
      fetching = true;
      call("network").then((sent) => page.refresh((graph = graphOf(sent))), () => {}).finally(() => (fetching = false));
    }
    return false;
  }

  function showLayer(space) {
    const layer = space?.layer, layers = space?.layers ?? [];
    $("layers").hidden = !layers.length;
    fill($("layer"), [...layers, NO_LAYER], (name) => new Option(name === NO_LAYER ? "none" : name, name));
    if (document.activeElement !== $("layer")) $("layer").value = layer?.name ?? NO_LAYER;
    const inks = layer?.classes?.map((name) => colourOf(13 - (numberOf(layer.name, name) % 14), name));
    picture = layer ? paint(layer, inks) : null;
    const classes = layer?.classes?.map((name, place) => [name, `${inks[place]}60`]).sort() ?? [];
    const keys = [...classes, ...(layer?.others ? [["others", colourOf(-1)]] : [])];
    if (!layer?.range) return fill($("layer-legend"), keys, ([name, ink]) => h("span", swatch(ink), name));
    fill($("layer-legend"), [layer.range.map(figure)], ([low, high]) => {
      const ramp = swatch(`linear-gradient(to right, transparent, rgb(${SHADE.join(" ")} / 0.6))`);
      ramp.className = "ramp";
      return h("span", low, ramp, high);
    });
  }

  function showNotes() {
    const { stride, swarm_stride: swarms, space, chosen } = found, step = space?.layer?.step;
    const samples = [stride > 1 && `1 actor in ${count(stride)}`, swarms > 1 && `1 swarm member in ${count(swarms)}`].filter(Boolean);
    const notes = [
      samples.length && `a random sample: ${samples.join(", ")}`,
      step > 1 && `1 row and column in ${count(step)}; zoom in for more`,
      graph?.note,
      ...(chosen?.senses ?? []).map(({ caption, count: seen }) => `${caption}: sees ${count(seen)}`),
    ];
    fill($("map-note"), notes.filter(Boolean), (note) => h("span", note));
  }

  function show(survey) {
    [found, points, frame] = [survey, null, null];
    if (found) $("map").hidden = false;
    if (!found || !hasGraph(found.space?.key)) return draw(fill($("map-legend"), []));
    const { colour, shape, space } = found, xs = unpack(found.xs, Float64Array), ys = unpack(found.ys, Float64Array);
    const [across, down] = graph || space?.kind === "grid" ? spread(xs, ys, onMap, graph ? graph.spacing / 6 : 0.35) : [xs, ys];
    const inks = colour.legend.map(([name, number]) => colourOf(number, name));
    const outlines = shape.legend.map(([, , , number]) => SHAPES[number % SHAPES.length]);
    points = {
      ids: unpack(found.ids, Uint32Array), members: unpack(found.members, Float64Array), xs, ys, across, down, alone: across.every(Number.isInteger),
      colours: unpack(colour.column, Uint8Array), shapes: unpack(shape.column, Uint8Array),
      inks, outlines, names: [colour.legend, shape.legend],
    };
    for (const name of ["colour", "shape"]) {
      fill($(name), Object.entries(found.lenses), ([value, text]) => new Option(text, value));
      if (document.activeElement !== $(name)) $(name).value = found[name].lens;
    }
    const byName = (a, b) => a[0].localeCompare(b[0]);
    const keys = [
      ...colour.legend.map(([name], place) => [name, inks[place], null]).sort(byName),
      ...(shape.varies ? shape.legend.map(([name], place) => [name, null, outlines[place]]).sort(byName) : []),
    ];
    fill($("map-legend"), keys, ([name, ink, d]) => h("span", ink ? swatch(ink) : svg("svg", { viewBox: "-1.3 -1.3 2.6 2.6" }, svg("path", { d })), name));
    showLayer(space);
    showNotes();
    measure();
    draw();
  }

  /** What to ask the server for. Of a layer that is only the cells in view, so that zooming in shows more of them. */
  function wanted() {
    const values = { ...choices, actor: page.chosen };
    if (!frame || !found.space?.layer) return values;
    const cell = (at, origin, more) => Math.min(Math.max(Math.round((at - origin) / frame.scale) + more, 0), 2 ** 52);
    const { left, top, width, height } = frame;
    return { ...values, left: cell(0, left, 0), top: cell(0, top, 0), right: cell(width, left, 1), bottom: cell(height, top, 1) };
  }

  stage.addEventListener("pointermove", (event) => {
    const place = nearest(event);
    $("tip").hidden = place < 0;
    stage.style.cursor = place < 0 ? "" : "pointer";
    if (place < 0) return;
    const [colours, shapes] = points.names, point = [points.xs[place], points.ys[place]];
    const where = graph ? graph.names[point[0]] : point.map((value) => Number(value.toFixed(2))).join(", ");
    write($("tip"), [colours[points.colours[place]][0], shapes[points.shapes[place]][0], where].filter(Boolean).join(" · "));
  });
  stage.onpointerleave = () => ($("tip").hidden = true);
  stage.addEventListener("dblclick", () => {
    if (!points) return;
    bounds = null;
    measure();
    draw();
  });
  for (const name of Object.keys(choices)) $(name).onchange = () => page.refresh((choices[name] = $(name).value));
  return { show, draw, wanted };
}
