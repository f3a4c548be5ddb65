# It needs a grid with the layer `grown`: the time from which a cell has grass again.
chart: sheep
data: {x: 0, y: 0, energy: 5.0}
states:
  grazing:
    on: {eaten: {do: stop()}}
    update: |
      move_to_free(1); energy -= 1
      if cell.grown <= now: energy += 5; cell.grown = now + 10
      if energy <= 0: stop()
      elif random() < 0.4: energy /= 2; clone()
