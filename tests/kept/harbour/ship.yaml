chart: ship
data: {x: 0, y: 0, cargo: 0, met: null, due: null, bumps: 0, young: 0}
on:
  blocked: {do: bumps += 1}
states:
  sailing:
    sense: 2
    update: move_to_free(1); cell.wake += 1
    after: {"random.uniform(0.2, 0.9)": queueing}
    on:
      seen: {do: met = event.other}
      hail: {do: cargo += event.tons}
  queueing:
    acquire: {resource: crane, rank: cargo % 3, preempt: true, to: docked}
  docked:
    after: {"random.expovariate(2.5)": {push: survey, args: {depth: cargo % 4}}}
    every: {0.65: {to: sailing, do: "cargo += 1\nif young < 1 and cargo == 3: young += 1; clone(x=0, y=5, young=1)"}}
    on:
      preempted: queueing
  survey:
    include: survey.yaml
