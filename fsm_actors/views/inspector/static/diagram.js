// The chosen actor's chart: nested boxes at once, and Graphviz's picture if and when the server has one.

import { $, fill, h, svg, write } from "./dom.js";
import { call } from "./net.js";
import { panzoom } from "./panzoom.js";

const LARGEST = 1.5; // how far a small picture is enlarged to fill the stage
const LEGIBLE = 0.92; // the scale at which its smallest text is over 9 pixels high
const WAYS = ["picture", "boxes", "names"];

function boxes(states) {
  const made = new Map();
  for (const { index, parent, name, kind, rules, more } of states) {
    const lines = [...rules, ...(more ? [`and ${more} more`] : [])].map((rule) => h("p", rule.replace(/(^| )-> /, "$1→ ")));
    const box = h(`div.box.state.${kind.replace(/.* /, "")}`, h("b", name), kind && h("i", kind), ...lines);
    box.dataset.state = index;
    box.title = rules.join("\n");
    made.set(index, box);
    const around = made.get(parent);
    if (around && !around.lastChild.matches(".inside")) around.append(h("div.inside"));
    around?.lastChild.append(box);
  }
  return made.get(0) ?? "";
}

function element([tag, { id, ...attributes }, text, children]) {
  const made = svg(tag, attributes, text, ...children.map(element));
  if (id?.startsWith("state-")) made.dataset.state = id.slice(6);
  return made;
}

export function diagram() {
  const stage = $("picture"), holder = $("boxes"), charts = new Map();
  let actor = null, shown = null, drawn = "";
  let wish = null; // the one of WAYS that the user has chosen
  let newest = null; // the state of the picture that lit up last
  const view = panzoom(stage, frame);
  const states = () => actor?.states ?? shown?.states ?? [];

  function fittedScale() {
    const [, , across, down] = shown.bounds, room = stage.hidden ? holder : stage;
    return Math.min((room.offsetWidth - 12) / across, (room.offsetHeight - 8) / down, LARGEST);
  }

  /** Unless the user has chosen a way, it takes the first in which the whole chart can be read. */
  function arrange() {
    const asPicture = shown?.picture && (wish ? wish === "picture" : fittedScale() >= LEGIBLE);
    [stage.hidden, holder.hidden] = [!asPicture, asPicture];
    holder.classList.remove("brief");
    const way = asPicture ? "picture" : wish === "names" || (wish !== "boxes" && holder.scrollHeight > holder.clientHeight) ? "names" : "boxes";
    holder.classList.toggle("brief", way === "names");
    for (const one of WAYS) $(`as-${one}`).ariaPressed = one === way;
    frame();
  }

  function frame() {
    const { clientWidth: width, clientHeight: height } = stage;
    if (!shown?.picture || !width || !height) return;
    const [, , across, down] = shown.bounds, fitted = fittedScale();
    if (!view.moved) keepInSight(fitted, width, height);
    const scale = fitted * view.scale;
    const corner = [across / 2 - (width / 2 + view.x) / scale, down / 2 - (height / 2 + view.y) / scale];
    shown.picture.setAttribute("viewBox", [...corner, width / scale, height / scale].join(" "));
  }

  /** A picture that cannot be read as a whole is shown in part, and follows the state that lit up last. */
  function keepInSight(fitted, width, height) {
    const [, , across, down] = shown.bounds, scale = Math.max(fitted, LEGIBLE), box = newest?.getBBox();
    const shift = (present, start, length, whole, room) => {
      const spare = Math.max(whole * scale - room, 0) / 2, centred = (whole / 2 - start - length / 2) * scale;
      const isInSight = Math.abs(present - centred) <= (room - length * scale) / 2;
      return Math.min(Math.max(isInSight ? present : centred, -spare), spare);
    };
    view.scale = scale / fitted;
    // Graphviz measures up from the bottom edge.
    view.x = box ? shift(view.x, box.x, box.width, across, width) : 0;
    view.y = box ? shift(view.y, down + box.y, box.height, down, height) : 0;
  }

  async function load(number) {
    const chart = { name: "", events: [], states: [] };
    charts.set(number, chart);
    try {
      Object.assign(chart, await call("chart", { chart: number }));
      draw();
      const { svg: tree, note } = await call("picture", { chart: number });
      Object.assign(chart, tree ? { picture: element(tree), bounds: tree[1].viewBox.split(" ").map(Number) } : { note });
      draw();
    } catch {
      setTimeout(() => charts.delete(number), 2000); // the pollers report a lost connection
    }
  }

  function light() {
    const active = new Set(actor?.active), paused = new Set(actor?.paused);
    let fresh = null;
    for (const state of $("diagram").querySelectorAll("[data-state]")) {
      const index = Number(state.dataset.state), lit = (index > 0 || states().length === 1) && active.has(index);
      if (lit && state.matches(".node:not(.active)")) fresh ??= state;
      state.classList.toggle("active", lit);
      state.classList.toggle("paused", paused.has(index) && !active.has(index));
    }
    if (fresh) frame((newest = fresh));
  }

  function draw() {
    if (actor && !charts.has(actor.chart)) load(actor.chart);
    const chart = actor && charts.get(actor.chart);
    if (chart !== shown) view.reset();
    shown = chart;
    const wanted = JSON.stringify([actor?.chart, Boolean(chart?.picture), states().length, actor?.states?.map((state) => state.index)]);
    if (drawn !== wanted) {
      drawn = wanted;
      stage.replaceChildren(chart?.picture ?? "");
      holder.replaceChildren(boxes(states()));
      newest = stage.querySelector(".node.active");
      arrange();
    }
    write($("chart-name"), chart?.name ?? "");
    write($("diagram-note"), chart?.note ?? "");
    fill($("events"), chart?.events ?? [], (name) => new Option(name));
    $("as-picture").hidden = !chart?.picture;
    light();
  }

  new ResizeObserver(arrange).observe($("diagram"));
  for (const one of WAYS) $(`as-${one}`).onclick = () => arrange((wish = one), view.reset());
  return { show: (latest) => draw((actor = latest)), states };
}
