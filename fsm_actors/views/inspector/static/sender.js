// The form that sends the chosen actor an event.

import { $, link } from "./dom.js";
import { call } from "./net.js";

export function sender(page) {
  const event = $("event"), fields = $("fields");
  let hinted = ""; // what the form has put into the fields; anything else there is the user's

  function say(text, bad, ...more) {
    $("sent").replaceChildren(...(text ? [text, ...more] : []));
    $("sent").className = bad ? "bad" : "";
  }

  async function send(message, name) {
    try {
      await call("send", message);
      say(`Sent ${message.event} to ${name}`);
      page.refresh();
    } catch (error) {
      const anyway = error.doubt ? [" ", link(() => send({ ...message, anyway: true }, name), "Send anyway")] : [];
      say(`Not sent: ${error.message}`, true, ...anyway);
    }
  }

  fields.oninput = () => say("");
  event.oninput = async () => {
    const name = event.value;
    say("");
    const hint = await call("hint", { actor: page.chosen, event: name.trim() }).catch(() => null);
    if (!hint || event.value !== name) return;
    const text = hint.fields.join(" ");
    if (fields.value === "" || fields.value === hinted) fields.value = hinted = text;
  };
  $("sender").onsubmit = (submit) => {
    submit.preventDefault();
    send({ actor: page.chosen, event: event.value, fields: fields.value }, $("name").textContent);
  };
}
