# Walks its host to a place, stays there for a while, and returns to whoever called it.
chart: go_to
data: {x: 0.0, y: 0.0, speed: 1.0, stay: 0.0}
fields: {why: [patrol, search, cover]}
conditions:
  way: hypot(x - host.x, y - host.y)
  share: min(1, speed * dt / way)
states:
  walking:
    always: {when: way < 0.001, to: staying}
    update: host.x, host.y = host.x + share * (x - host.x), host.y + share * (y - host.y)
  staying:
    after: {stay: {pop: true}}
    resume: goto('walking')   # an interruption has led the host away
