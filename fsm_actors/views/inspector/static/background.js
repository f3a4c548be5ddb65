// What lies under the map's points: axes, the edge of the space, a grid's cells and layer, or a network's links.
// A `frame` says how it is seen: the point (x, y) is at (left + x * scale, top + y * scale) of a width by height canvas.

import { count, roundStep, theme, unpack } from "./dom.js";
import { adjacency, extent, layout } from "./layout.js";

export const SHADE = [150, 128, 84]; // of a layer's highest value, dull so that points stand out; the lowest is clear
const BRIGHTEST = 254, NO_SHADE = 255;
const OPACITY = 150;
const MANY_LINKS = 5000;

/** The corners of a plane or a grid, with null for a side that has no edges. A cell's middle is at its x and y. */
export function edges(space) {
  const start = space?.kind === "grid" ? -0.5 : 0;
  const side = (size) => (size ? [start, start + size] : null);
  return [side(space?.width), side(space?.height)];
}

/** The part of the canvas that the space covers, with a margin, as the arguments of `rect`. */
export function area(space, { left, top, scale, width, height }) {
  const [[x, right], [y, bottom]] = edges(space).map((side, axis) => {
    const [origin, length] = axis ? [top, height] : [left, width];
    return (side ?? [-Infinity, Infinity]).map((value) => Math.min(Math.max(origin + value * scale, -9), length + 9));
  });
  return [x, y, right - x, bottom - y];
}

function axes(context, space, frame) {
  const { left, top, scale, width, height } = frame, [x, y, across, down] = area(space, frame), cells = space?.kind === "grid";
  const text = (value) => String(Number(value.toPrecision(10)));
  for (const [origin, length, upright] of [[left, width, true], [top, height, false]]) {
    const marks = (step, shift, mark) => {
      for (let line = 0, first = Math.ceil(-origin / scale / step); line < length / scale / step + 1; line++) {
        const value = (first + line) * step, at = Math.round(origin + (value + shift) * scale);
        if (upright ? at >= x - 1 && at <= x + across + 1 : at >= y - 1 && at <= y + down + 1) mark(at, value);
      }
    };
    const step = Math.max(roundStep(60 / scale), cells ? 1 : 0);
    [context.fillStyle, context.globalAlpha] = [theme("line"), 0.6];
    if (!cells || scale >= 5) marks(cells ? 1 : step, cells ? -0.5 : 0, (at) => context.fillRect(...(upright ? [at, y, 1, down] : [x, at, across, 1])));
    [context.fillStyle, context.globalAlpha] = [theme("faint"), 0.8];
    marks(step, 0, (at, value) => {
      if (upright ? at > 24 : at < height - 16) context.fillText(text(value), ...(upright ? [at + (cells ? -3 : 3), height - 4] : [3, at + (cells ? 3 : -3)]));
    });
  }
  context.globalAlpha = 1;
}

/** A picture with a pixel for each of a layer's shades. `inks` has the colours of a layer of texts. */
export function paint(layer, inks) {
  const shades = unpack(layer.shades, Uint8Array), { columns, rows } = layer, image = new ImageData(columns, rows);
  const channels = (ink) => [1, 3, 5].map((at) => parseInt(ink.slice(at, at + 2), 16));
  const colours = Array.from({ length: 256 }, (_, shade) => {
    if (shade === NO_SHADE) return [152, 162, 176, OPACITY];
    return inks ? [...channels(inks[shade] ?? "#000000"), OPACITY * 0.6] : [...SHADE, (OPACITY * shade) / BRIGHTEST];
  });
  shades.forEach((shade, place) => image.data.set(colours[shade], 4 * ((place % rows) * columns + Math.floor(place / rows))));
  const picture = new OffscreenCanvas(columns, rows);
  picture.getContext("2d").putImageData(image, 0, 0);
  return picture;
}

export function drawSurface(context, space, picture, frame) {
  const box = area(space, frame), { left, top, scale } = frame;
  if (space) {
    context.fillStyle = theme("panel");
    context.fillRect(...box);
  }
  if (picture) {
    const { layer } = space, size = layer.step * scale;
    context.save();
    context.beginPath();
    context.rect(...box);
    context.clip();
    context.imageSmoothingEnabled = size * devicePixelRatio < 1;
    context.drawImage(picture, left + (layer.left - 0.5) * scale, top + (layer.top - 0.5) * scale, layer.columns * size, layer.rows * size);
    context.restore();
  }
  axes(context, space, frame);
  if (!space) return;
  [context.strokeStyle, context.lineWidth] = [theme("faint"), 1];
  context.setLineDash(space.wrap ? [4, 4] : []);
  context.strokeRect(...box);
  context.setLineDash([]);
}

/** A network as the server sent it, with a place for each node. Nodes that are pairs of numbers are their own places. */
export function graphOf({ key, nodes, of, names, ...sent }) {
  const ends = unpack(sent.ends, Uint32Array), places = unpack(sent.places, Float64Array), others = adjacency(nodes, ends);
  const [xs, ys] = places.length ? [0, 1].map((axis) => places.filter((_, place) => place % 2 === axis)) : layout(others);
  const sides = [extent(xs), extent(ys)], [across, down] = sides.map(([low, high]) => high - low);
  const spacing = Math.max(Math.sqrt((across * down) / nodes), Math.max(across, down) / nodes) || 1;
  const note = nodes < of ? `the first ${count(nodes)} of ${count(of)} nodes` : "";
  return { key, ends, others, xs, ys, names, sides, spacing, note, picture: new OffscreenCanvas(1, 1) };
}

/** The links are drawn again only when the view has changed. If they are many, their picture is stretched until it rests. */
export function drawNetwork(context, graph, frame) {
  const { left, top, scale, width, height } = frame, { xs, ys, ends, names, picture } = graph, ratio = devicePixelRatio;
  const look = JSON.stringify([frame, ratio, theme("faint")]);
  if (graph.look !== look) [graph.look, graph.since] = [look, performance.now()];
  if (graph.pictured !== look && (!graph.frame || ends.length < 2 * MANY_LINKS || performance.now() - graph.since > 200)) {
    [graph.pictured, graph.frame, picture.width, picture.height] = [look, frame, Math.ceil(width * ratio), Math.ceil(height * ratio)];
    const pen = picture.getContext("2d", { willReadFrequently: true }), room = graph.spacing * scale;
    const across = xs.map((x) => left + x * scale), down = ys.map((y) => top + y * scale);
    pen.scale(ratio, ratio);
    pen.strokeStyle = pen.fillStyle = theme("faint");
    pen.lineWidth = 1 / ratio; // a hairline is by far the quickest to draw
    pen.globalAlpha = Math.min(Math.max(room / 40, 0.04), 0.5);
    for (let first = 0; first < ends.length; first += 200) {
      pen.beginPath();
      for (let place = first; place < Math.min(first + 200, ends.length); place += 2) {
        pen.moveTo(across[ends[place]], down[ends[place]]);
        pen.lineTo(across[ends[place + 1]], down[ends[place + 1]]);
      }
      pen.stroke();
    }
    [pen.globalAlpha, pen.font] = [Math.min(Math.max(room / 15, 0.15), 1), context.font];
    const size = room > 12 ? 3 : 1;
    across.forEach((x, node) => {
      if (!(x > -99 && x < width && down[node] > 0 && down[node] < height + 20)) return;
      pen.fillRect(x - size / 2, down[node] - size / 2, size, size);
      if (room > 36 && names.length) pen.fillText(names[node], x + 8, down[node] - 7);
    });
  }
  const old = graph.frame, factor = scale / old.scale;
  context.drawImage(picture, left - old.left * factor, top - old.top * factor, old.width * factor, old.height * factor);
}
