// What all panels share: enlarging one, tooltips for text that is cut, and who gets the Space key after a click.

function enlarge(panel) {
  for (const button of document.querySelectorAll(".enlarge")) {
    const own = button.closest(".panel");
    button.ariaPressed = own.classList.toggle("large", own === panel && !own.matches(".large"));
  }
}

export function panels() {
  for (const button of document.querySelectorAll(".enlarge")) button.onclick = () => enlarge(button.closest(".panel"));

  // A control that the mouse has used gives up the focus, so that Space plays and pauses as before.
  let byMouse = false;
  addEventListener("pointerdown", () => (byMouse = true));
  addEventListener("click", ({ target, detail }) => detail && target.closest("button")?.blur(), { capture: true });
  addEventListener("change", ({ target }) => byMouse && target.matches("select") && target.blur());
  addEventListener("keydown", (event) => {
    byMouse = false;
    if (event.key === "Escape" && !event.target.matches("input") && !document.querySelector("dialog[open]")) enlarge(null);
  });

  const titled = new WeakSet();
  addEventListener("pointerover", ({ target }) => {
    if (titled.delete(target)) target.removeAttribute("title");
    const isCut = target.scrollWidth > target.clientWidth && getComputedStyle(target).textOverflow === "ellipsis";
    if (!isCut || target.closest("[title]")) return;
    target.title = target.textContent;
    titled.add(target);
  });
}
