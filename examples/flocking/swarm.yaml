# The same bird, a hundred thousand times, in a sky that is as crowded.
rate: 1
until: 100
params: {birds: 100000, side: 3162}
space: {plane: [$side, $side], wrap: true}
actors: [{chart: bird.yaml, count: $birds, scatter: true, swarm: true}]
