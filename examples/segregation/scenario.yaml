rate: 1
until: 20
params: {each: 1000, side: 50}
space: {grid: [$side, $side], capacity: 1}
actors:
  - {chart: tenant.yaml, name: red, count: $each, scatter: true, data: {group: 0}}
  - {chart: tenant.yaml, name: blue, count: $each, scatter: true, data: {group: 1}}
