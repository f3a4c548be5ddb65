"""Random states call an included chart, which interrupts itself, calls a chart of its own, and returns."""

from fsm_actors import Chart
from tests.worlds.plan import EVENTS, Feature, note, seconds


def tally(me):
    """Mixes the data of a visit into its host's, so that code which sees the wrong visit changes the digest."""
    me.set(done=me.data.done + 1)
    me.host.n += me.data.goal + me.data.done + int(me.age("goal") * me.world.rate)


class SubBehaviours(Feature):
    share = 0.5
    evidence = ("called again", "older visit resumed", "paused visit ran")

    def errand(self, dice):
        rate = self.plan.rate
        step = Chart("step", {"goal": 0, "done": 0})
        step.on_exit(tally)
        step.after(lambda me: seconds(me, 1 + me.data.goal % 3), pop=True)

        errand = Chart("errand", {"goal": 0, "done": 0, "depth": 0, "n": 0, "seen": []})
        working = errand.state("working")
        working.on(dice.choice(EVENTS), push=errand.include(step), args={"goal": "goal + done"})
        deeper = {"goal": "event.amount > 0.5 and 3 or 4", "depth": "depth + 1", "seen": "seen + [goal]"}
        again = {"push": "/", "args": deeper, "do": lambda: note("called again")}
        errand.on(dice.choice(EVENTS), when="depth < 2 and 'amount' in event", **again)
        errand.every(2 / rate, do=tally)
        errand.after(dice.uniform(2, 9) / rate, pop=True)
        errand.on_exit(tally)
        errand.on_resume(lambda: note("older visit resumed"))
        if dice.random() < 0.4:
            errand.on_paused([lambda me: tally(me), lambda: note("paused visit ran")])
        if self.plan.needs_loop and dice.random() < 0.3:

            @working.task
            async def work(me):
                try:
                    await me.sleep(seconds(me, 3))
                finally:
                    me.data.seen = [me.data.goal]

        return errand

    def add_rules(self, place, dice):
        if not place.siblings or dice.random() < 0.6:
            return
        above, _, _ = place.state.path.rpartition("/")
        called = place.state[f"/{above}"].include(self.errand(dice), f"errand_{place.state.name}")
        place.state.on(dice.choice(EVENTS), push=called, args={"goal": lambda me: me.random.randrange(9)})
        place.state.after(dice.uniform(1, 5) / self.plan.rate, push=called, args={"goal": "n % 7"})
        called.on(dice.choice(EVENTS), do=lambda me: me.goto(called, args={"goal": me.data.n % 5}))
        called.on(dice.choice(EVENTS), to=dice.choice([called, *place.siblings]), do=self.plan.effect(dice))
