# The chart of the files beside it. Every later release must open those, so none of them is ever changed.
chart: keeper
data: {pages: 0, luck: 0.0, notes: {}}
fields: {friend: ref, tags: set}
states:
  work:
    on: {eat: {push: eating}, leave: away}
    states:
      reading: {on: {write: writing}}
      writing: {every: {0.3s: {do: [pages += 1, luck += random.random()]}}}
      back: {history: deep}
  eating:
    defer: [leave]
    after: {1s: {pop: true}}
  away:
    after: {0.5s: work/back}
