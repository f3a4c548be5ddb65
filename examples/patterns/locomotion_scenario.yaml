# Run this, and edit locomotion.yaml meanwhile: give `ground` a `roll` state, say.
#
#   fsm-actors run examples/patterns/locomotion_scenario.yaml --live --watch --trace
rate: 30
until: 1 min
python: locomotion.py
actors:
  - {chart: locomotion.yaml, name: hero}
