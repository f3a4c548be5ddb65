rate: 1
until: 150
params: {spread: 0.08}
space: {network: links.csv}
actors: [{chart: computer.yaml, scatter: each, data: {spread: $spread}}]
