"""Small charts that many tests use."""

from fsm_actors import Chart


class Boom(Exception):
    pass


def boom():
    raise Boom("boom")


def puppet(name="puppet", data=None):
    """Notes its life and each `note` in `world.shared`, a list, and runs the function that `do` or `later` brings."""
    chart = Chart(name, data={"count": 0, "items": []} if data is None else data)
    chart.on_enter(lambda me: me.shared.append(f"+{me.ref.name}"))
    chart.on_exit(lambda me: me.shared.append(f"-{me.ref.name}"))
    chart.on("note", do=lambda me, event: me.shared.append((me.ref.name, event.text)))
    chart.on("boom", do=boom)
    chart.on("stopped", do=lambda me, event: me.shared.append((me.ref.name, event.actor.name, event.reason)))
    chart.handle("do")(lambda me, event: event.run(me))

    @chart.handle("later")
    async def later(me, event):
        return await event.run(me)

    chart.state("idle").on("finish", to="over").on("go", to="busy")
    chart.state("busy").on("back", to="idle")
    chart.state("over", final=True)
    return chart


PUPPET = puppet()


def note(me, text):
    me.shared.append(("", text))


def notes(world):
    """The texts of the notes that were handled, in order."""
    return [entry[1] for entry in world.shared if isinstance(entry, tuple) and len(entry) == 2]


def do(world, ref, run):
    """Runs `run(me)` in a sync handler of a puppet, with all that follows, and returns its result."""
    results = []
    ref.send_nowait("do", run=lambda me: results.append(run(me)))
    world.settle()
    return results[0]


def tasked(run, **words):
    """A chart that starts in `working`, whose task is `run`."""
    chart = Chart("tasked", data={"result": None, "count": 0})
    working = chart.state("working").on("leave", to="resting").on("dive", push="resting")
    chart.state("resting").on("work", to=working).on("surface", pop=True)
    chart.state("done")
    chart.state("failed")
    chart.handle("ping")(lambda: "pong")
    keep = {"done": {"to": "done", "do": lambda me, event: setattr(me.data, "result", event.result)}}
    working.task(run, **{**keep, **words})
    return chart
