"""Random states queue for two resources, hold them, and take them from each other."""

from fsm_actors.api.world import kernel_of
from fsm_actors.engine.run.claims import all_claims
from fsm_actors.engine.run.records import HELD, OFFERED, PASSED_OVER, WAITING
from tests.worlds.plan import Feature, note

NAMES = ["desk", "crane"]


def check_books(world):
    """Each resource's counts agree with the claims of living states, and no one waits who could be served."""
    kernel = kernel_of(world)
    claims = [claim for actor in kernel.directory.values() for claim in all_claims(actor)]
    for actor in kernel.directory.values():
        assert all(actor.has(claim.node) for claim in actor.claims)
    for name, resource in world.resources.items():
        own = [claim for claim in claims if claim.resource == name]
        assert resource.in_use == sum(claim.amount for claim in own if claim.state in (HELD, OFFERED))
        assert resource.waiting == sum(claim.state in (WAITING, PASSED_OVER) for claim in own)
        if line := [(-claim.rank, claim.ticket, claim.amount) for claim in own if claim.state is WAITING]:
            assert resource.in_use + min(line)[2] > resource.capacity
        if any(claim.state is PASSED_OVER for claim in own):
            note("request passed over")


class Resources(Feature):
    share = 0.45
    evidence = ("saved claims", "granted after a wait", "preempted", "request passed over")

    def add_rules(self, place, dice):
        def rank(me):
            return me.random.randrange(3)

        def granted(me):
            if me.time_in_state:
                note("granted after a wait")

        # Grants lead only to later siblings, so that they cannot follow each other for ever.
        later = [other for other in place.siblings if int(other.name[1:]) > int(place.state.name[1:])]
        if later and dice.random() < 0.7:
            move = dice.choice([{"to": dice.choice(later)}] * 4 + [{"push": dice.choice(later)}])
            words = {"amount": dice.choice([1, 1, 2]), "rank": dice.choice([0, rank]), "preempt": dice.random() < 0.5}
            place.state.acquire(dice.choice(NAMES), **words, **move, do=[granted, self.plan.effect(dice)])
        if place.siblings and dice.random() < 0.3:
            above, _, _ = place.state.path.rpartition("/")
            ousted = place.state[f"/{above}"].state(f"{place.state.name}_ousted")
            ousted.acquire(dice.choice(NAMES), rank=rank, pop=True)
            place.state.on("preempted", push=ousted, do=lambda: note("preempted"))
        elif dice.random() < 0.7:
            move = {dice.choice(["to", "push"]): dice.choice(place.siblings)} if place.siblings else {}
            place.state.on("preempted", **move, do=lambda: note("preempted"))

    def prepare(self, world):
        for name in NAMES:
            world.resource(name, 2)

    def check(self, world):
        check_books(world)

    async def intervene(self, world, tick, dice):
        resource = world.resources[dice.choice(NAMES)]
        if dice.random() < 0.4:
            resource.capacity = dice.choice([0, 2, 2, 3])
        if dice.random() < 0.2:
            resource.reset_stats()
