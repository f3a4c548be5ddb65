// What has gone wrong: a program that does not answer, a replay that differs, and the latest errors of the world.

import { $, count, fill, h, link } from "./dom.js";

export function banner(page) {
  const closed = new Set(); // by their first lines, so that an error that comes in every tick stays closed
  const gist = (text) => text.split("\n")[0];
  let trouble = "";

  function line([text, actor]) {
    const close = h("button.close", "×");
    close.ariaLabel = close.title = "Close";
    close.onclick = () => draw(closed.add(gist(text)));
    return h("div", h("span", text), actor && link(() => page.choose(actor[0]), `Open ${actor[1]}`), close);
  }

  function draw() {
    const { errors = [], error_count: total, failure, kind, leaving } = page.status ?? {};
    const lead = (error) => (error.fatal ? "The world failed. " : "");
    const lines = errors.map((error) => [lead(error) + error.cause, !leaving && error.actor]);
    if (failure && !errors.some((error) => error.cause === failure)) lines.unshift([lead({ fatal: kind !== "recording" }) + failure]);
    if (leaving) lines.unshift(["An error has ended the inspector. The page shows the world as it was then, and no longer updates."]);
    else if (trouble) lines.unshift([trouble]);
    const open = lines.filter(([text]) => !closed.has(gist(text)));
    if (total > errors.length && open.some(([, actor]) => actor)) open.at(-1)[0] += `\nThere have been ${count(total)} errors in all.`;
    fill($("banner"), open, line);
    $("banner").hidden = !open.length;
  }

  function tell(text) {
    if (text !== trouble) closed.delete(trouble); // the next loss of the connection is news again
    trouble = text;
    draw();
  }

  return { draw, tell };
}
