// The chosen actor's sight on the map: how far each `sense` reaches, and a line to each one that it sees.

import { theme } from "./dom.js";
import { area } from "./background.js";
import { walk } from "./layout.js";

const MOST_LINKS = 5000; // that are marked as within reach

function hopsWithin(context, graph, start, radius, project) {
  const hops = new Int32Array(graph.others.length).fill(-1);
  let left = MOST_LINKS;
  context.beginPath();
  for (const node of walk(graph.others, start, hops, radius)) {
    for (const other of graph.others[node]) {
      if (hops[other] <= hops[node] || left-- <= 0) continue;
      context.moveTo(...project([node]));
      context.lineTo(...project([other]));
    }
  }
  [context.globalAlpha, context.lineWidth, context.lineCap] = [0.45, left > MOST_LINKS - 300 ? 4 : 1, "round"];
  context.stroke();
}

function surfaceWithin(context, space, at, { radius, seen }, frame, project) {
  const { width, height, wrap } = space, turns = wrap ? [-1, 0, 1] : [0], square = space.kind === "grid";
  const shifts = turns.flatMap((across) => turns.map((down) => [across * width, down * height]));
  const middles = shifts.map(([across, down]) => project([at[0] + across, at[1] + down]));
  const farthest = Math.max(...middles.map(([x, y]) => Math.hypot(x, y))) + frame.width + frame.height;
  const reach = Math.min((square ? Math.floor(radius) + 0.5 : radius) * frame.scale, farthest);
  context.beginPath();
  context.rect(...area(space, frame));
  context.clip();
  context.beginPath();
  for (const [x, y] of middles) {
    context.moveTo(x + reach, y);
    if (square) context.rect(x - reach, y - reach, 2 * reach, 2 * reach);
    else context.arc(x, y, reach, 0, 2 * Math.PI);
  }
  context.globalAlpha = 0.12;
  context.fill();
  [context.globalAlpha, context.lineWidth] = [0.8, 1];
  context.stroke();
  const shortest = (difference, size) => (wrap ? difference - size * Math.round(difference / size) : difference);
  context.beginPath();
  for (const other of seen) {
    const across = shortest(other[0] - at[0], width) * frame.scale, down = shortest(other[1] - at[1], height) * frame.scale;
    for (const [x, y] of middles) {
      context.moveTo(x, y);
      context.lineTo(x + across, y + down);
    }
  }
  context.globalAlpha = 0.5;
  context.stroke();
}

/** `project` gives the pixel of a point as the server sends it, and `ring` is the radius of the mark on one that is seen. */
export function drawSight(context, space, graph, { at, senses }, frame, project, ring) {
  for (const sense of senses) {
    context.save();
    context.strokeStyle = context.fillStyle = theme("accent");
    if (graph) hopsWithin(context, graph, at[0], sense.radius, project);
    else surfaceWithin(context, space, at, sense, frame, project);
    context.restore();
    [context.strokeStyle, context.lineWidth] = [theme("accent"), 1.5];
    context.beginPath();
    for (const [x, y] of sense.seen.map(project)) {
      context.moveTo(x + ring, y);
      context.arc(x, y, ring, 0, 2 * Math.PI);
    }
    context.stroke();
  }
}
