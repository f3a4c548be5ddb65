rate: 1
until: 100
params: {birds: 100, side: 100}
space: {plane: [$side, $side], wrap: true}
actors: [{chart: bird.yaml, count: $birds, scatter: true}]
