# The same weapon in each hand, with different numbers. `fire` reaches both, and `left.fire` only the left.
chart: gunslinger
data: {dealt: 0}
parallel: true
on:
  left.shot: {do: dealt += event.damage}
  right.shot: {do: dealt += event.damage}
states:
  left:
    include: weapon.yaml
  right:
    include: {chart: weapon.yaml, data: {ammo: 2, clip: 2, damage: 45, reload_time: 3.0}}
  legs:
    states:
      standing:
        always: {when: is_in('left/reloading') and is_in('right/reloading'), to: hiding}
      hiding:
        always: {when: left.ammo + right.ammo > 0, to: standing}
