# One weapon, which knows nothing of who holds it.
chart: weapon
data: {ammo: 6, clip: 6, damage: 10, reload_time: 1.0}
states:
  ready:
    on:
      fire: {do: [ammo -= 1, "emit('shot', damage=damage)"]}
    always: {when: ammo == 0, to: reloading}
  reloading:
    after:
      reload_time: {to: ready, do: ammo = clip}
