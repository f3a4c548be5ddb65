# An animation graph in two layers, `ground` and `air`. The game only sets the blackboard; the graph picks the clip.
chart: locomotion
data: {speed: 0.0, grounded: true, jumps: 0, clip: "", played: 0.0}
fields:
  stance: [upright, crouched]
  tags: set
  mount: ref
conditions:
  still: near(speed, 0)
  fit: none_of(tags, ['injured', 'laden'])
  sprinting: speed > 4 and fit and stance == 'upright'
update: played += dt
states:
  ground:
    poll:
      - {when: not grounded, to: air/falling, priority: 2}
      - {when: "'swimming' in tags", to: water/swim, missing: skip}   # for a game that adds that layer
      - {when: valid(mount), push: riding, priority: 1}
    on:
      jump: {when: "fit and stance == 'upright'", to: air/jumping, do: "set(grounded=false, jumps=jumps + 1)"}
    states:
      idle:
        meta: {clip: breathe}
        enter: &play clip = me.meta.clip
        resume: *play
        update:
          - {do: "if age('speed') > 5: me.mode = 'bored'", order: -1}
          - {do: clip = 'yawn', mode: bored}
        poll: {when: not still, to: walk}
      walk:
        meta: {clip: walk}
        enter: *play
        resume: *play
        poll:
          - {when: still, to: idle}
          - {when: sprinting, to: run}
      run:
        meta: {clip: run}
        enter: *play
        resume: *play
        poll: {when: not sprinting, to: walk}
      riding:
        meta: {clip: saddle}
        enter: *play
        poll: {when: not valid(mount), pop: true}
  air:
    poll: {when: grounded, to: ground/roll, missing: default}         # no roll yet, so the layer's first state
    states:
      jumping:
        meta: {clip: leap}
        enter: *play
        after: {0.4s: falling}
      falling:
        meta: {clip: flail}
        enter: *play
