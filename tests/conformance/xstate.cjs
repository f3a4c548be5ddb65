// Runs machines on the real XState, for xstate.py: cases as JSON on stdin, and the trace of each as JSON on stdout.
const { createRequire } = require("node:module");
const fs = require("node:fs");

const installed = createRequire(require("node:path").resolve(process.argv[2], "package.json"));
const four = installed("xstate4");
const five = installed("xstate5");
const MOST_ACTIONS = 300;
console.warn = console.error = () => {};
process.on("uncaughtException", () => {}); // version 5 throws an actor's error again, from a timer

// Version 4 asks the regions in an order that depends on the past, and takes transitions that conflict.
// This only watches for a step in which it does either.
let shuffled = false;
const askRegions = four.StateNode.prototype.transitionParallelNode;
four.StateNode.prototype.transitionParallelNode = function (...given) {
  const step = askRegions.apply(this, given);
  const all = step?.transitions ?? [];
  const region = (node) => node && (node.parent === this ? node : region(node.parent));
  shuffled ||= all.some((one, at) => at && one.source.order < all[at - 1].source.order);
  shuffled ||= all.length > 1 && all.some((one) => one.target?.some((node) => region(node) !== region(one.source)));
  return step;
};

// XState's own simulated clock jumps to the end of a wait before it fires the timers.
class Clock {
  now = 0;
  made = 0;
  timers = new Map();
  setTimeout = (fire, delay) => (this.timers.set(++this.made, { due: this.now + delay, fire }), this.made);
  clearTimeout = (id) => this.timers.delete(id);
  async wait(length) {
    const end = this.now + length;
    for (;;) {
      const [first] = [...this.timers].filter(([, timer]) => timer.due <= end).sort((a, b) => a[1].due - b[1].due);
      if (!first) break;
      this.timers.delete(first[0]);
      this.now = first[1].due;
      first[1].fire();
      await new Promise(setImmediate); // for the promises of invoked work
    }
    this.now = end;
  }
}

const leaves = (value, above = []) =>
  typeof value === "string"
    ? [[...above, value].join("/")]
    : Object.keys(value).length
      ? Object.entries(value).flatMap(([key, inner]) => leaves(inner, [...above, key]))
      : [above.join("/")];

async function trace({ version, machine, script, wild }) {
  const clock = new Clock();
  const log = [];
  let failure;
  const giveUp = () => {
    throw (failure = new Error("it loops")); // version 4 swallows what is thrown after invoked work has ended
  };
  const note = ({ text, reads }, event) => {
    const given = reads && (event.output ?? event.data ?? event.error);
    if (log.push(typeof given === "string" ? `${text}:${given}` : text) > MOST_ACTIONS) giveUp();
  };
  const work = ({ ms, fails }) =>
    new Promise((done, fail) => clock.setTimeout(() => (fails ? fail("bad") : done("good")), ms));
  let asked = 0;
  const test = ({ n }, { every }) => {
    if (++asked > 10 * MOST_ACTIONS) giveUp();
    return n % every === 0;
  };
  const count = ({ n }) => n + 1;
  const delays = { short: 30 };
  let actor;
  if (version === 4) {
    const actions = {
      note: (_, event, { action }) => note(action.params, event),
      count: four.assign({ n: count }),
    };
    const guards = { test: (context, _, { cond }) => test(context, cond.params) };
    const services = { work: (_, __, { src }) => work(src.params) };
    delays.varying = ({ n }) => 20 + 10 * (n % 3);
    actor = four.interpret(four.createMachine(machine, { actions, guards, services, delays }), { clock });
  } else {
    const actions = {
      note: ({ event }, params) => note(params, event),
      count: five.assign({ n: ({ context }) => count(context) }),
      "xstate.raise": five.enqueueActions(({ enqueue }, { event, ...options }) => enqueue.raise(event, options)),
      "xstate.cancel": five.cancel((_, { sendId }) => sendId),
    };
    const guards = { test: ({ context }, params) => test(context, params) };
    const actors = { work: five.fromPromise(({ input }) => work(input)) };
    delays.varying = ({ context }) => 20 + 10 * (context.n % 3);
    const logic = five.createMachine({ ...machine, options: { maxIterations: 200 } }, { actions, guards, actors, delays });
    actor = five.createActor(logic, { clock });
    actor.subscribe({ error: (error) => (failure = error) });
  }
  const steps = [];
  shuffled = false;
  for (const step of [null, ...script]) {
    if (step === null) actor.start();
    else if (typeof step === "number") await clock.wait(step);
    else actor.send({ type: step });
    if (failure) throw failure;
    if (shuffled && !wild) return [...steps, null];
    const now = actor.getSnapshot();
    const done = now.done || now.status === "done";
    steps.push({ states: done ? [] : leaves(now.value).sort(), did: log.splice(0), n: now.context.n });
    if (done) break;
  }
  return steps;
}

// For a chart of ours that has been exported: XState must accept it, and find all its targets.
const check = ({ machine }) => (five.createMachine(machine).root.initial, []);

(async () => {
  const traces = [];
  for (const one of JSON.parse(fs.readFileSync(0, "utf8"))) {
    try {
      traces.push(one.script ? await trace(one) : check(one));
    } catch (error) {
      traces.push(String(error?.message ?? error));
    }
  }
  process.stdout.write(JSON.stringify({ versions: [4, 5].map((n) => installed(`xstate${n}/package.json`).version), traces }));
})();
