// A long list of rows of one height. Only the rows in sight are elements, and only those near them are fetched.

const WINDOW = 200, MARGIN = 30; // rows that are fetched at once, and how near to their end the list may scroll
const TALLEST = 8e6; // browsers cap an element's height, so a longer list scrolls faster

/** `make()` gives a row's element, and `paint(element, row, place)` fills it in. The row is undefined until it is here. */
export function scroller(list, height, make, paint, fetchMore) {
  const rows = list.firstElementChild.firstElementChild;
  let known = { found: 0, first: 0, rows: [] };

  const inSight = () => Math.ceil(list.clientHeight / height) + 1;
  const stretch = () => Math.max((known.found * height - list.clientHeight) / (TALLEST - list.clientHeight), 1);
  const top = () => list.scrollTop * stretch();
  const rowAt = (place) => known.rows[place - known.first];

  function draw() {
    const first = Math.floor(top() / height), length = Math.max(Math.min(inSight(), known.found - first), 0);
    rows.style.transform = `translateY(${list.scrollTop - (top() % height)}px)`;
    while (rows.children.length < length) rows.append(Object.assign(make(), { role: "option" }));
    while (rows.children.length > length) rows.lastChild.remove();
    [...rows.children].forEach((element, place) => {
      element.id = `${list.id}-${first + place}`;
      paint(element, rowAt(first + place), first + place);
    });
    list.setAttribute("aria-activedescendant", rows.querySelector("[aria-selected=true]")?.id ?? "");
    const end = known.first + known.rows.length;
    return first - MARGIN >= (known.first || -MARGIN) && (first + length + MARGIN <= end || end >= known.found);
  }

  /** Takes an answer of the server: how many rows were `found`, and some `rows` from the `first` on. */
  function show(answer) {
    known = answer;
    rows.parentElement.style.height = `${Math.min(answer.found * height, TALLEST)}px`;
    draw();
  }

  /** Scrolls a row into sight: by as little as will do if it is near, and else to the middle. */
  function reveal(place) {
    const highest = place * height, lowest = highest + height - list.clientHeight;
    const near = top() >= lowest - 2 * height && top() <= highest + 2 * height;
    list.scrollTop = (near ? Math.min(Math.max(top(), lowest), highest) : (highest + lowest) / 2) / stretch();
  }

  list.onscroll = () => draw() || fetchMore();
  new ResizeObserver(draw).observe(list);
  return {
    draw, show, reveal, rowAt, inSight,
    firstInSight: () => Math.ceil(top() / height),
    placeOf: (fits) => (known.rows.some(fits) ? known.first + known.rows.findIndex(fits) : null),
    wanted: () => ({ first: Math.max(Math.floor(top() / height + (inSight() - WINDOW) / 2), 0), count: WINDOW }),
  };
}
