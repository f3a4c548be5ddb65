# A thief crosses the yard. The faster she goes, the further her steps are heard. She bolts from a guard who chases.
chart: thief
data: {x: 0.0, y: 15.0, pace: 1.0}
on: {caught: caught}
always: {when: x >= 60 and not is_in('escaped'), to: escaped}
states:
  sneaking:
    sense: {radius: 5, chart: guard, state: chasing}
    update: x += pace * dt
    every: {0.5s: {do: "send_nearby(4 * pace, 'step', x=x, y=y)"}}
    on: {seen: running}
  running:
    update: x += 4 * dt
    every: {0.3s: {do: "send_nearby(16, 'step', x=x, y=y)"}}
    after: {3s: sneaking}
  escaped: {final: true}
  caught: {final: true}
