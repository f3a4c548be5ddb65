chart: ant
data: {period: 0.5, energy: 50.0, x: 0.0, speed: 2.0, fear: 0.0, food: 0}
parallel: true
states:
  body:
    states:
      awake:
        update: energy -= 10 * dt
        always: {when: energy <= 0, push: napping}
        states:
          searching:
            update: x += speed * dt
            always: {when: x >= 3, to: carrying}
          carrying:
            update: x -= 0.5 * speed * dt
            always: {when: x <= 0, to: searching, do: food += 1}
      napping:
        after: {1s: {pop: true, do: energy = 50}}
  mood:
    states:
      calm:
        after: {2 * period: {to: afraid, do: fear = 1}}
      afraid:
        update: fear -= 2 * dt
        always: {when: fear <= 0, to: calm}
