# An intruder throws two stones to draw the guards away, and fires a shot while one of them is searching.
chart: intruder
data: {x: 20.0, y: 10.0}
states:
  hiding:
    after:
      5s: {do: "send_nearby(15, 'noise', x=17, y=12)"}
      8s: {do: "send_nearby(inf, 'shot')"}
      22s: {to: gone, do: "x = 30; send_nearby(12, 'noise', x=27, y=5)"}
  gone: {final: true}
