chart: gull
data: {x: 0, y: 0, fish: 0, young: 0}
fields: {mate: ref}
states:
  flying:
    sense: 1
    update: move_to_free(1); fish += int(cell.wake) % 2
    after: {"random.triangular(0.1, 0.8, 0.3)": resting}
    on:
      seen: {do: mate = event.other}
  resting:
    enter: send_nearby(2, 'hail', tons=fish % 3)
    after: {0.25: [{when: fish > 6, to: gone}, {to: flying}]}
    on:
      hail: {do: fish += event.tons}
  gone: {final: true}
