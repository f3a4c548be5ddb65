// On a recording, the chosen actor's whole life: its lanes, and the list of its steps. Both lead to a step's moment.

import { $, count, duration, fill, h, write } from "./dom.js";
import { lanes } from "./lanes.js";
import { call, poll } from "./net.js";
import { scroller } from "./scroller.js";
import { stepLine } from "./steps.js";

const FURTHEST = 1e9; // steps, for Home and End

export function lifeStory(page) {
  const list = $("story");
  let life = null, owner = null, answered = "";
  let picked = null; // the step that the user went to last; a tick can have several
  let revealed = null, going = Promise.resolve();

  const isPicked = () => picked?.tick === page.status.heading;
  const current = () => (isPicked() ? picked.place : life.latest);

  /** One move follows another, as each starts from where the last has led. */
  function move(values, toSender = false) {
    const actor = owner;
    going = going.then(async () => {
      if (!life || actor !== owner) return;
      const answer = await call("visit", { actor, step: Math.max(current(), 0), sent: toSender, ...values }).catch(() => null);
      if (!answer || actor !== owner) return;
      picked = answer.step;
      page.update(answer.status);
      if (!toSender || !picked.sender || picked.sender_id === null) return draw();
      const { sender_id: id, sender_step: place, tick, time } = picked;
      page.choose(id);
      turnTo(id);
      if (Number.isInteger(place)) picked = { place, tick, time }; // and not one that it took later in that tick
    });
  }

  const go = (step, toSender) => move({ step }, toSender);
  const hop = (by, lane) => move({ [by < 0 ? "back" : "on"]: Math.min(Math.abs(by), FURTHEST), lane });

  function paint(element, step, place) {
    fill(element, step ? [step] : [], () => stepLine(step, () => go(place, true)));
    element.querySelector("button")?.setAttribute("tabindex", -1); // the list has Enter for it
    element.dataset.place = place;
    element.title = element.textContent.slice(element.querySelector("time")?.textContent.length);
    element.ariaSelected = place === current();
    element.classList.toggle("ahead", place > Math.max(life.latest, current()));
  }

  const timeline = lanes({ go, hop, changed: () => refresh() });
  const rows = scroller(list, 40, () => h("div.entry"), paint, () => refresh());

  function draw() {
    const found = life?.found ? life : null, reading = life && !life.complete && `Replaying to find its steps: ${duration(life.until)} …`;
    const hint = found ? "Click a state to go to the step that led to it" : life && "It is never in this recording";
    write($("life-name"), life?.name ?? "");
    write($("life-note"), reading || life?.remark || hint || "");
    write($("story-count"), found ? count(life.found) : "");
    timeline.show(found, isPicked() ? picked.time : page.status.heading / page.status.rate);
    rows.show(life ?? { found: 0, first: 0, rows: [] });
    if (found && revealed !== current()) rows.reveal(Math.max((revealed = current()), 0));
  }

  function turnTo(actor) {
    if (owner === actor) return;
    [owner, life, picked, revealed] = [actor, null, null, null];
    draw();
  }

  function ask() {
    if (document.hidden || page.status?.kind !== "recording" || page.chosen === null) return null;
    turnTo(page.chosen);
    const { heading, last } = page.status, values = { actor: owner, ...timeline.wanted(), ...rows.wanted(), heading, last };
    return life?.complete && answered === JSON.stringify(values) ? null : values;
  }

  const refresh = poll("life", () => 200, ask, (answer, asked) => {
    if (asked.actor !== page.chosen) return;
    [life, answered] = [answer, JSON.stringify(asked)];
    draw();
  });

  list.onclick = ({ target }) => {
    const place = target.closest("button") ? undefined : target.closest(".entry")?.dataset.place;
    if (place !== undefined) go(Number(place));
  };
  list.onkeydown = (event) => {
    const leaf = Math.max(rows.inSight() - 2, 1);
    const by = { ArrowUp: -1, ArrowDown: 1, PageUp: -leaf, PageDown: leaf, Home: -Infinity, End: Infinity }[event.key];
    if (by === undefined && event.key !== "Enter") return;
    event.preventDefault();
    if (by === undefined) move({}, true);
    else hop(by);
  };
  new ResizeObserver(() => life && draw((revealed = null))).observe(list);
  return { refresh };
}
