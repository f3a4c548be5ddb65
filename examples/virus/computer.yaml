# Each infected neighbour passes the virus on with the chance `spread` in a tick. It needs a network.
chart: computer
data: {node: 0, first: 0, spread: 0.08}
states:
  susceptible:
    always: {when: node == first, to: infected, do: first = -1}   # the outbreak begins here
    poll: {when: "random() > (1 - spread) ** count(o for o in nearby(1, state='infected'))", to: infected}
  infected:
    after:
      random.uniform(5, 15):
        - {when: random() < 0.3, to: resistant}
        - {to: susceptible}
  resistant: {}   # check: ignore dead-end
