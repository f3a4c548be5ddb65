# A rule holds when all its `events` are in this tick's set. The first rule written wins, and `[]` always holds.
chart: character
data: {x: 0.0}
states:
  loading:
    gather: {events: [map_ready, model_ready], to: alive}   # in any order, over any number of ticks
  alive:
    poll: {events: [die], to: die, priority: 1}             # beats whatever the states inside would do
    states:
      idle:
        poll:
          - {events: [keyboard, shift], to: run}
          - {events: [keyboard], to: move}
          - {events: [click], to: attack}
      move:
        update: x += 2 * dt
        poll:
          - {events: [keyboard, click, shift], to: run_attack}
          - {events: [keyboard, click], to: move_attack}
          - {events: [keyboard, shift], to: run}
          - {events: [keyboard]}                            # no target: it stays, and gets its update
          - {events: [], to: idle}
      run:
        update: x += 5 * dt
        poll:
          - {events: [keyboard, click, shift], to: run_attack}
          - {events: [keyboard, shift]}
          - {events: [], to: idle}
      attack:
        poll: {events: [animation_over], to: idle}
      move_attack:
        poll: &after_the_blow
          - {events: [keyboard, shift, animation_over], to: run}
          - {events: [keyboard, animation_over], to: move}
          - {events: [animation_over], to: idle}
      run_attack:
        poll: *after_the_blow
  die:
    poll: {events: [revive], to: alive}
