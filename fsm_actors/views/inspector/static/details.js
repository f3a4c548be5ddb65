// The chosen actor's data, stacks, timers, mail and steps.

import { $, count, duration, fill, h, link, write, writeName } from "./dom.js";
import { stepLine } from "./steps.js";

const ROWS = 200; // of data; the server sends one more if there are more

export function details(page) {
  function field([name, value, id]) {
    const wide = name.length + (/^-?[\d.]{1,8}$/.test(value) ? 4 : value.length) > 16; // a number must not jump about
    return h(`div.field.${wide ? "wide" : ""}`, h("span", name), id === null ? h("span", value) : link(() => page.choose(id), value));
  }

  function about([what, value]) {
    if (what === "parent") return h("div", h("span.faint", "Child of "), link(() => page.choose(value[0]), value[1]));
    if (what === "member") return h("div", h("span.faint", "Member of "), link(() => page.choose(value[0]), value[1]));
    if (what === "swarm") return h("div.faint", value);
    if (what === "failed") return h("div", h("span.faint", "It failed in "), value);
    if (what === "ended") return h("div", h("span.faint", "It ended at "), value);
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
    $("name").title = actor?.name ?? "";
    writeName($("name"), actor?.name ?? (page.chosen === null ? "No actor" : "Not in the world now"));
    write($("status"), actor?.status ?? "");
    if (!actor) return;
    $("details").classList.toggle("ended", !actor.alive);
    const { error, failed_in: failed, swarm, member_of: member, parent } = actor;
    const ended = typeof actor.ended_at === "number" && duration(actor.ended_at);
    const facts = { error, failed, ended, swarm, member, parent, held: actor.held.join(", "), claims: actor.claims.join("; ") };
    fill($("about"), Object.entries(facts).filter(([, value]) => value), about);
    fill($("sight"), actor.sight, sense);
    fill($("data"), actor.data.map((row, place) => (place < ROWS ? row : ["…", "more fields are left out", null])), field);
    fill($("stacks"), actor.stacks, ([owner, frames]) =>
      h("div.item", h("span.faint", owner), h("span", ...frames.map((frame) => h("span.frame", frame)))));
    fill($("timers"), actor.timers, ([what, whose, left, still]) =>
      h("div.item", h("span", h("code", what), h("span.faint", ` ${whose}${still ? " (paused)" : ""}`)), h("span.left", duration(Math.max(left, 0)))));
    write($("waiting"), actor.waiting ? `· ${count(actor.waiting)}` : "");
    fill($("mail"), actor.mail, ([event, note]) => h("div.item", h("code", event), h("span.faint", note)));
    $("latest").hidden = page.status.kind === "recording" && !actor.swarm; // its life has them all
    fill($("steps"), actor.steps, (step) => stepLine(step, () => page.choose(step.sender_id)));
    const missing = actor.steps_from === null ? "It was not watched" : `Steps before ${duration(actor.steps_from)} are not shown`;
    write($("steps-from"), member ? "A member's steps are not traced" : missing);
    $("mail").dataset.empty = member ? "Its mail waits with the swarm" : "Empty";
  };
}
