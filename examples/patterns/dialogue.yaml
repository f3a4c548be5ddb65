# A state's `meta` is what the ferryman says. A rule's `meta` is an answer, offered while its guard holds.
chart: ferryman
data: {coins: 3}
fields: {knows: set}
states:
  jetty:
    on:
      leave: {meta: Walk away., to: stranded}
    states:
      greeting:
        meta: Five coins to cross, stranger.
        on:
          pay: {meta: Here are five., when: coins >= 5, do: coins -= 5, to: across}
          mention: {meta: Mara sends her love., when: "'mara' in knows", to: softened}
          chat: {meta: Quiet night?, push: small_talk}
      softened:
        meta: She lives? For that news, three coins.
        on:
          pay: {meta: Three it is., when: coins >= 3, do: coins -= 3, to: across}
          chat: {meta: You seem moved., push: small_talk}
      small_talk:
        meta: Every night is quiet since my daughter left.
        on:
          ask: {meta: What is her name?, when: "'mara' not in knows", do: knows.add('mara'), to: daughter}
          back: {meta: About the crossing..., pop: true}
      daughter:
        meta: Mara. She keeps an inn on the road you came by.
        on:
          back: {meta: About the crossing..., pop: true}
  across:
    final: true
    meta: Mind the step. (You are across.)
  stranded:
    final: true
    meta: Suit yourself. (You sleep on the bank.)
