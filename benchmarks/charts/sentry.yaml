chart: sentry
data: {period: 0.5, stamina: 50.0, x: 0.0, speed: 1.5, hp: 100, ammo: 4}
states:
  alive:
    parallel: true
    always: {when: hp <= 0, to: dead}
    states:
      legs:
        states:
          walking:
            update: x += speed * dt; stamina -= 25 * dt
            always: {when: stamina <= 0, to: resting}
          resting:
            update: stamina += 50 * dt
            always: {when: stamina >= 50, to: walking}
      hands:
        states:
          firing:
            after: {period: {to: firing, do: ammo -= 1}}
            always: {when: ammo == 0, push: reloading}
          reloading:
            after: {1.5s: {pop: true, do: ammo = 4}}
  dead: {}
