# An infection travels round a ring of towns. A town has much to work out each day and little to tell the others,
# which is what shards are good at:
#
#   fsm-actors run examples/towns/scenario.yaml --set people=20000 --shards 2
#   fsm-actors sweep examples/towns/scenario.yaml --seeds 10 --set contacts=2,4,6
rate: 1             # a tick is a day
seed: 1
until: 90s
python: rules.py
params:
  towns: 8
  people: 2000      # in each town, at first
  contacts: 4       # whom a person meets in a day, unless the town is closed
  travel: 0.005     # the share of an open town that leaves each day
actors:
  - {chart: town.yaml, name: "town-{i}", count: $towns, data: {contacts: $contacts, travel: $travel}}
events:
  - {at: 3s, to: town-0, send: travellers, data: {people: [5, 5, 5, 5, 5]}}
