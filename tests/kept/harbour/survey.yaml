chart: survey
data: {depth: 0, soundings: 0}
every: {0.13: {do: soundings += 1; host.cargo += depth}}
after: {0.5: {pop: true}}
on:
  deeper: {when: depth < 5, push: /, args: {depth: depth + 2}}
