chart: town
data:
  people: []        # for each: 0 if never ill, the days of illness left, or -1 once recovered
  roads: []         # the names of the neighbouring towns
  contacts: 4
  travel: 0.005
  ill: 0
  peak: 0
  closures: 0
on:
  travellers: {do: welcome}
initial: open
states:
  open:
    update: [mingle, see_off]
    subscribe: [outbreak]
    on:
      outbreak: {when: event.town in roads, to: wary}
    always: {when: ill > len(people) / 10, to: closed}
  wary:             # a neighbour has closed, so no one travels for a week
    update: mingle
    after: {7s: open}
    always: {when: ill > len(people) / 10, to: closed}
  closed:
    enter:
      - closures += 1
      - publish('outbreak', town=me.ref.name)
    update: mingle
    always: {when: ill < len(people) / 50, to: open}
