rate: 1
activation: random   # so that a wolf sees what the last one has left
until: 150
params: {sheep: 250, wolves: 125, side: 50}
space: {grid: [$side, $side], wrap: true, layers: {grown: 0.0}}
actors:
  - {chart: sheep.yaml, count: $sheep, scatter: true}
  - {chart: wolf.yaml, count: $wolves, scatter: true, stage: 1}
