# One person. How they are and how they live are two regions, which talk by raised events.
chart: person
data:
  town: 0
  risk: 0.0        # today's chance of catching it, for someone who mingles; epidemic.py sets it
  careful: false   # whether they heed a lockdown
conditions:
  exposure: risk if is_in('mingling') else risk * 0.2
parallel: true
states:
  health:
    states:
      susceptible:
        on: {infect: exposed}
        poll: {when: risk > 0 and random() < exposure, to: exposed}
      exposed:
        after:
          random.uniform(2, 6) * day: infectious
      infectious:
        after:
          random.uniform(4, 10) * day:
            - {when: random() < 0.04, to: hospital}
            - {to: recovered}
      hospital:
        enter: emit('admitted')
        exit: emit('discharged')
        after:
          14d:
            - {when: random() < 0.15, to: dead}
            - {to: recovered}
      recovered:
        after:
          (90 + random.expovariate(1 / 240)) * day: susceptible
      dead:
        enter: emit('died')
  life:
    on:
      admitted: {push: away}   # whatever they were doing is paused, its timer too
      died: gone
    states:
      mingling:
        on:
          lockdown: {when: careful, to: at_home}
      at_home:
        after:
          random.uniform(30, 60) * day: mingling
      away:
        on:
          discharged: {pop: true}
      gone: {}
