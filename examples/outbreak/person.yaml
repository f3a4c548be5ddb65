# One person in an SIR epidemic. outbreak.ipynb runs a thousand of them as a swarm.
chart: person
data:
  age: 30
  susceptibility: 1.0
  pressure: 0.0   # the infectious contacts that a person can expect today; the notebook sets it
states:
  susceptible:
    poll: {when: random() < 1 - exp(-pressure * susceptibility), to: infectious}
  infectious:
    after: {4d: recovered}
  recovered: {}   # check: ignore dead-end
