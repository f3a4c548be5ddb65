rate: 10
until: 45s
space: {plane: [40, 20]}
actors:
  - {chart: guard.yaml, name: west, data: {x: 8, y: 3, route: [[8, 17], [8, 3]], cover: [13, 18]}}
  - {chart: guard.yaml, name: east, data: {x: 36, y: 17, route: [[36, 3], [36, 17]], cover: [30, 18]}}
  - {chart: intruder.yaml, name: intruder}
