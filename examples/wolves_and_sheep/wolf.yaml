# Under ordered activation, wolves that reach one sheep in the same stage all feed on it.
chart: wolf
data: {x: 0, y: 0, energy: 13.0}
states:
  hunting:
    update: |
      move_to_free(1); energy -= 1
      if nearest(0, 'sheep'): energy += 13; send(nearest(0, 'sheep'), 'eaten')
      if energy <= 0: stop()
      elif random() < 0.2: energy /= 2; clone()
