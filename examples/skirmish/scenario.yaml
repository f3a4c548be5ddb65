# Two teams close in and fight until one is left.
#
#   fsm-actors run examples/skirmish/scenario.yaml
#   fsm-actors run examples/skirmish/scenario.yaml --set size=20 --set 'red-*.hp=150'
rate: 30
seed: 1
until: 5 min                # rules.py stops the world sooner, once a side has won
python: rules.py
params:
  size: 500                 # soldiers in each team
  spread: 0.3               # metres by which a shot strays over ten metres
space: {plane: [null, null]}   # a field with no edges
actors:
  - {chart: soldier.yaml, name: "red-{i}", count: $size, data: {team: red, spread: $spread}}
  - {chart: soldier.yaml, name: "blue-{i}", count: $size, data: {team: blue, spread: $spread}}
events:
  - {at: 0.5s, to: "*", send: advance}
