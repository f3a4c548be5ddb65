# A push pauses the homework, its timers included. The pop lets it go on where it was.
chart: pupil
states:
  homework:
    pause: say(f'pen down after {round(time_in_state / 60)} min')
    resume: say('back to it')
    on:
      dinner: {push: eating}
    states:
      maths:
        enter: say('maths')
        after: {30 min: essay}
      essay:
        enter: say('essay')
        after: {45 min: free}
  eating:
    enter: say('dinner')
    after: {20 min: {pop: true}}
  free:
    final: true
    enter: say('done')
