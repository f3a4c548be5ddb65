// The chosen actor's chart: nested boxes at once, and Graphviz's picture if and when the server has one.

import { $, fill, h, svg, write } from "./dom.js";
import { call } from "./net.js";
import { panzoom } from "./panzoom.js";

const LARGEST = 1.5; // how far a small picture is enlarged to fill the stage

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
  const stage = $("picture"), charts = new Map();
  let actor = null, shown = null, drawn = "", wantsPicture = true;
  const view = panzoom(stage, frame);

  /** All states in sight matter more than their rules, which are still there as tooltips. */
  function fitBoxes() {
    const holder = $("boxes");
    holder.classList.remove("brief");
    holder.classList.toggle("brief", holder.scrollHeight > holder.clientHeight);
  }

  function frame() {
    const { clientWidth: width, clientHeight: height } = stage;
    if (!shown?.picture || !width || !height) return;
    const [, , across, down] = shown.bounds;
    const scale = Math.min((width - 12) / across, (height - 8) / down, LARGEST) * view.scale;
    const corner = [across / 2 - (width / 2 + view.x) / scale, down / 2 - (height / 2 + view.y) / scale];
    shown.picture.setAttribute("viewBox", [...corner, width / scale, height / scale].join(" "));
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

  function draw() {
    if (actor && !charts.has(actor.chart)) load(actor.chart);
    const chart = actor && charts.get(actor.chart), asPicture = Boolean(wantsPicture && chart?.picture);
    if (chart !== shown) view.reset();
    shown = chart;
    const states = actor?.states ?? chart?.states ?? [];
    const wanted = JSON.stringify([actor?.chart, asPicture, states.length, actor?.states?.map((state) => state.index)]);
    if (drawn !== wanted) {
      drawn = wanted;
      [stage.hidden, $("boxes").hidden] = [!asPicture, asPicture];
      stage.replaceChildren(asPicture ? chart.picture : "");
      $("boxes").replaceChildren(asPicture ? "" : boxes(states));
      frame();
      fitBoxes();
    }
    write($("chart-name"), chart?.name ?? "");
    write($("diagram-note"), chart?.note ?? "");
    fill($("events"), chart?.events ?? [], (name) => new Option(name));
    $("views").hidden = !chart?.picture;
    [$("as-picture").ariaPressed, $("as-boxes").ariaPressed] = [wantsPicture, !wantsPicture];
    const active = new Set(actor?.active), paused = new Set(actor?.paused);
    for (const state of $("diagram").querySelectorAll("[data-state]")) {
      const index = Number(state.dataset.state), lit = index > 0 || states.length === 1;
      state.classList.toggle("active", lit && active.has(index));
      state.classList.toggle("paused", paused.has(index) && !active.has(index));
    }
  }

  new ResizeObserver(fitBoxes).observe($("diagram"));
  $("as-picture").onclick = () => draw((wantsPicture = true));
  $("as-boxes").onclick = () => draw((wantsPicture = false));
  return (latest) => draw((actor = latest));
}
