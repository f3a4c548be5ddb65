chart: heater
data: {period: 0.5, charge: 50.0, heat: 20.0, samples: 0, sent: 0}
states:
  working:
    parallel: true
    always: {when: heat > 90, to: broken}
    states:
      coil:
        states:
          heating:
            update: heat += (40 - heat) * 0.1 * dt
            always: {when: heat >= 22, to: cooling}
          cooling:
            update: heat -= (heat - 5) * 0.1 * dt
            always: {when: heat <= 19, to: heating}
      battery:
        states:
          draining:
            update: charge -= 12 * dt
            always: {when: charge <= 5, to: charging}
          charging:
            after: {2s: {to: draining, do: charge = 60}}
      radio:
        states:
          sampling:
            every: {period: {do: samples += 1}}
            always: {when: samples >= 5, push: sending}
          sending:
            after: {0.25s: {pop: true, do: sent += samples; samples = 0}}
  broken: {}
