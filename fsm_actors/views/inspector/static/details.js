// The chosen actor's data, stacks, timers, mail and steps, and the form that sends it an event.

import { $, count, duration, fill, h, link, write } from "./dom.js";
import { call } from "./net.js";

const ROWS = 200; // of data; the server sends one more if there are more

function step({ kind, time, times, cause, by, exited, paused, entered, resumed }) {
  const left = [exited && h("span", exited), paused && h("span.paused", `${exited ? ", " : ""}${paused} (paused)`)];
  const reached = [entered && h("span.entered", entered), resumed && h("span.resumed", `${entered ? ", " : ""}${resumed} (resumed)`)];
  const moves = Boolean(exited || paused || entered || resumed);
  const remark = { unhandled: " not taken", error: "", step: moves || !by ? "" : ` in ${by}` }[kind];
  return h(
    `div.step.${kind}`,
    h("time", duration(time)),
    h(
      "div",
      h(kind === "error" ? "code.bad" : "code", cause),
      h("span.faint", remark, times > 1 && ` ×${count(times)}`),
      moves && h("div.move", ...left, " → ", ...reached),
    ),
  );
}

export function details(page) {
  function field([name, value, id]) {
    const wide = name.length + (/^-?[\d.]{1,8}$/.test(value) ? 4 : value.length) > 16; // a number must not jump about
    return h(`div.field.${wide ? "wide" : ""}`, h("span", name), id === null ? h("span", value) : link(() => page.choose(id), value));
  }

  function about([what, value]) {
    if (what === "parent") return h("div", h("span.faint", "Child of "), link(() => page.choose(value[0]), value[1]));
    if (what === "claims") return h("div", h("span.faint", "Resources: "), value);
    return what === "error" ? h("div.bad", value) : h("div", h("span.faint", "Holding "), h("code", value));
  }

  function sense([caption, total, seen]) {
    const names = seen.flatMap(([name, id], place) => [place ? ", " : "", id === null ? name : link(() => page.choose(id), name)]);
    return h("div", h("code", caption), h("span.faint", " sees "), ...names, !total && "no one", total > seen.length && ` and ${count(total - seen.length)} more`);
  }

  return (actor) => {
    $("details").hidden = !actor;
    $("send").disabled = !actor?.alive;
    write($("name"), actor?.name ?? (page.chosen === null ? "No actor" : "Not in the world now"));
    write($("status"), actor?.status ?? "");
    if (!actor) return;
    const facts = { error: actor.error, parent: actor.parent, held: actor.held.join(", "), claims: actor.claims.join("; ") };
    fill($("about"), Object.entries(facts).filter(([, value]) => value), about);
    fill($("sight"), actor.sight, sense);
    fill($("data"), actor.data.map((row, place) => (place < ROWS ? row : ["…", "more fields are left out", null])), field);
    fill($("stacks"), actor.stacks, ([owner, frames]) =>
      h("div.item", h("span.faint", owner), h("span", ...frames.map((frame) => h("span.frame", frame)))));
    fill($("timers"), actor.timers, ([what, whose, left, still]) =>
      h("div.item", h("span", h("code", what), h("span.faint", ` ${whose}${still ? " (paused)" : ""}`)), h("span.left", duration(Math.max(left, 0)))));
    write($("waiting"), actor.waiting ? `· ${count(actor.waiting)}` : "");
    fill($("mail"), actor.mail, ([event, note]) => h("div.item", h("code", event), h("span.faint", note)));
    fill($("steps"), actor.steps, step);
  };
}

export function sender(page) {
  const event = $("event"), fields = $("fields");
  let typed = false; // whether the fields are the user's, or only a hint

  function say(text, bad) {
    write($("sent"), text);
    $("sent").className = bad ? "bad" : "";
  }

  fields.oninput = () => (typed = fields.value !== "");
  event.oninput = async () => {
    const name = event.value;
    typed = typed && document.activeElement !== event;
    say("");
    const hint = await call("hint", { actor: page.chosen, event: name.trim() }).catch(() => null);
    if (hint && !typed && event.value === name) fields.value = hint.fields.join(" ");
  };
  $("sender").onsubmit = async (submit) => {
    submit.preventDefault();
    try {
      await call("send", { actor: page.chosen, event: event.value, fields: fields.value });
      say(`Sent ${event.value} to ${$("name").textContent}`);
      page.refresh();
    } catch (error) {
      say(error.message, true);
    }
  };
}
