// The list of actors. Only the rows in sight are elements, and only those near them are fetched.

import { $, count, h, write } from "./dom.js";
import { poll } from "./net.js";

const ROW = 26, WINDOW = 200;
const TALLEST = 8e6; // browsers cap an element's height, so a longer list scrolls faster

/** An actor's id is a number. That of a swarm's member is text, as in "3.17". */
export const idOf = (text) => (text.includes(".") ? text : Number(text));

export function actorList(page) {
  const list = $("list"), rows = $("rows"), search = $("search");
  let known = { found: 0, first: 0, rows: [] };
  let column = null; // of the counts: the one state that the list is narrowed to

  const inSight = () => Math.ceil(list.clientHeight / ROW) + 1;
  const stretch = () => Math.max((known.found * ROW - list.clientHeight) / (TALLEST - list.clientHeight), 1);
  const top = () => list.scrollTop * stretch();
  const rowAt = (place) => known.rows[place - known.first];

  function draw() {
    const first = Math.floor(top() / ROW), length = Math.max(Math.min(inSight(), known.found - first), 0);
    rows.style.transform = `translateY(${list.scrollTop - (top() % ROW)}px)`;
    while (rows.children.length < length) rows.append(Object.assign(h("div.row", h("span"), h("span")), { role: "option" }));
    while (rows.children.length > length) rows.lastChild.remove();
    [...rows.children].forEach((element, place) => {
      const [id, name, states] = rowAt(first + place) ?? ["", "…", ""];
      element.dataset.id = id;
      element.ariaSelected = id === page.chosen;
      write(element.firstChild, name);
      write(element.lastChild, states);
    });
    const margin = 30, end = known.first + known.rows.length;
    return first - margin >= (known.first || -margin) && (first + length + margin <= end || end >= known.found);
  }

  const refresh = poll(
    "rows",
    () => 400,
    () => !document.hidden && {
      search: search.value,
      column,
      first: Math.max(Math.floor(top() / ROW + (inSight() - WINDOW) / 2), 0),
      count: WINDOW,
    },
    (answer, asked) => {
      if (asked.search !== search.value || asked.column !== column) return;
      known = answer;
      $("list-height").style.height = `${Math.min(answer.found * ROW, TALLEST)}px`;
      write($("found"), asked.search.trim() || column !== null ? `${count(answer.found)} of ${count(answer.total)}` : count(answer.total));
      if (page.chosen === null && answer.rows.length) page.choose(answer.rows[0][0]);
      draw();
    },
  );

  function move(event) {
    const by = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (by === undefined) return;
    event.preventDefault();
    const present = known.rows.findIndex(([id]) => id === page.chosen);
    const place = present < 0 ? Math.ceil(top() / ROW) : known.first + present + by;
    if (!rowAt(place)) return;
    page.choose(rowAt(place)[0]);
    list.scrollTop = Math.min(Math.max(top(), (place + 1) * ROW - list.clientHeight), place * ROW) / stretch();
  }

  /** Lists just those that a band of a graph counts; with null, everyone. */
  function narrow(state) {
    column = state && state.column;
    write($("narrowed"), state ? `${state.caption} ×` : "");
    $("narrowed").hidden = !state;
    if (state) search.value = "";
    list.scrollTop = 0;
    refresh();
  }

  $("narrowed").onclick = () => narrow(null);
  list.onscroll = () => draw() || refresh();
  list.onkeydown = search.onkeydown = move;
  rows.onpointerdown = ({ target }) => target.dataset.id && page.choose(idOf(target.dataset.id));
  search.oninput = () => {
    list.scrollTop = 0;
    refresh();
  };
  new ResizeObserver(draw).observe(list);
  return { draw, refresh, narrow };
}
