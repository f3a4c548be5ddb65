// Dragging and zooming a stage. A point p of the fitted view, measured from the centre, is shown at p * scale + (x, y).

/** The view is `moved` once the user has dragged, zoomed or fitted it. */
export function panzoom(stage, redraw, onclick = () => {}) {
  const view = { reset: (moved = false) => Object.assign(view, { scale: 1, x: 0, y: 0, moved }) };
  view.reset();
  let last = null, travelled = 0;
  stage.addEventListener("wheel", (event) => {
    event.preventDefault();
    const box = stage.getBoundingClientRect();
    const x = event.clientX - box.left - box.width / 2, y = event.clientY - box.top - box.height / 2;
    const wanted = view.scale * Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002));
    const factor = Math.min(Math.max(wanted, 0.5), 500) / view.scale;
    Object.assign(view, { scale: view.scale * factor, x: x + (view.x - x) * factor, y: y + (view.y - y) * factor, moved: true });
    redraw();
  }, { passive: false });
  stage.onpointerdown = (event) => {
    if (event.button !== 0) return;
    [last, travelled] = [event, 0];
    stage.setPointerCapture(event.pointerId);
  };
  stage.addEventListener("pointermove", (event) => {
    if (!last) return;
    const across = event.clientX - last.clientX, down = event.clientY - last.clientY;
    view.x += across;
    view.y += down;
    travelled += Math.hypot(across, down);
    view.moved ||= travelled >= 4;
    last = event;
    redraw();
  });
  stage.onpointerup = (event) => {
    if (last && travelled < 4) onclick(event);
    last = null;
  };
  stage.onpointercancel = () => (last = null);
  stage.ondblclick = () => redraw(view.reset(true));
  new ResizeObserver(() => redraw()).observe(stage);
  return view;
}
