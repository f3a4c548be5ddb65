# A guard does all his walking through one chart. A noise interrupts his patrol, and a shot interrupts anything else.
# Each walk keeps its own goal, so he takes up the earlier one where he left it.
chart: guard
data: {x: 0.0, y: 0.0, route: [[0, 10], [0, 0]], leg: 0, cover: [5, 5]}
states:
  on_duty:
    always:
      push: go_to
      args: {why: "'patrol'", x: "route[leg][0]", y: "route[leg][1]", stay: 1}
      do: leg = (leg + 1) % len(route)
  go_to:
    include: go_to.yaml
    on:
      noise:
        - when: go_to.why != 'cover'
          push: go_to
          args: {why: "'search'", x: event.x, y: event.y, speed: 2, stay: 2}
        - {}
      shot:
        - when: go_to.why != 'cover'
          push: go_to
          args: {why: "'cover'", x: "cover[0]", y: "cover[1]", speed: 5, stay: 3}
        - {}
