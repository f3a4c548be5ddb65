rate: 10
until: 70s
params: {pace: 1.0}
space: {plane: [60, 30]}
actors:
  - {chart: thief.yaml, name: thief, data: {pace: $pace}}
  - {chart: guard.yaml, name: west, data: {x: 15, y: 11, post: 15}}
  - {chart: guard.yaml, name: middle, data: {x: 30, y: 15, post: 30}}
  - {chart: guard.yaml, name: east, data: {x: 45, y: 5, post: 45}}
