# A guard walks to and fro. He goes to look where he hears a step, and runs after a thief that he sees.
chart: guard
data: {x: 0.0, y: 0.0, goal_x: 0.0, goal_y: 0.0, post: 0.0, speed: 1.0}
fields: {thief: ref}
conditions:
  way: hypot(goal_x - x, goal_y - y)
sense: {radius: 5, chart: thief}   # on the whole chart, so that he keeps the thief in sight from state to state
on:
  seen: {to: chasing, do: thief = event.other}
update: "if way > 0.2: x, y = x + speed * dt * (goal_x - x) / way, y + speed * dt * (goal_y - y) / way"
states:
  patrolling:
    enter: speed = 1; goal_x = post; goal_y = 4 if y > 15 else 26
    always: {when: way <= 0.2, to: patrolling}
    on:
      step: {to: searching, do: goal_x = event.x; goal_y = event.y}
  searching:
    enter: speed = 2
    after: {4s: patrolling}
    on:
      step: {to: searching, do: goal_x = event.x; goal_y = event.y}
  chasing:
    enter: speed = 3
    update: "if neighbour(thief): goal_x = neighbour(thief).x; goal_y = neighbour(thief).y"
    poll: {when: "nearest(1, 'thief')", to: patrolling, do: "send(thief, 'caught')"}
    on:
      lost: searching
