rate: 10
python: rules.py
params: {founders: 6, energy: 25, hooks: false}
events:
  - {at: 0s, to: "f*", send: poke, data: {n: 0}}
  - {at: 0.3s, publish: news, data: {n: 1}}
  - {at: 0.3s, to: "*", send: poke, data: {n: 2}}
  - {at: 0.7s, to: f1, set: {energy: 9}}
  - {at: 1.5s, to: "f2*", send: poke, data: {n: 3}}
  - {at: 1.5s, to: nobody, send: poke, data: {n: 4}}
  - {at: 2s, to: "*", send: poke, data: {n: 5}}
