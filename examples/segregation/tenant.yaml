# A tenant with too few of its own group around moves house. It needs a grid with a capacity of 1.
chart: tenant
data: {x: 0, y: 0, group: 0}
states:
  living:
    poll: {when: "count(o for o in nearby(2) if o.group == group) < 8", do: move_to_free()}
