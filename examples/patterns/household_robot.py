"""A household robot: a hierarchy with history, and a stack that unwinds.

    python examples/patterns/household_robot.py

History: a flat battery interrupts any chore, and after charging the robot goes back to the very step it was at.
The stack: serving a drink pushes fetching, which pushes opening the fridge. Each ends by popping with a result,
and the stack unwinds until a state has a rule for it.
"""

from typing import Any

from fsm_actors import Chart, Machine

chart: Chart[Any] = Chart("robot")
working = chart.state("working")
charging = chart.state("charging")
where_it_was = working.state("where_it_was", history="deep")
working.on("battery_low", to=charging)
charging.after("1h", to=where_it_was)

cleaning = working.state("cleaning")
kitchen, hall = cleaning.state("kitchen"), cleaning.state("hall")
kitchen.after("10 min", to=hall)
hall.after("10 min", to=kitchen)

serving, fetching, opening = working.state("serving"), working.state("fetching"), working.state("opening")
cleaning.on("thirsty", push=serving)
serving.on("chosen", push=fetching)
fetching.on("at_fridge", push=opening)

opening.on("gives", pop=True, result="opened")
opening.on("stuck", pop=True, result="failed")
fetching.on("opened", pop=True, result="fetched")  # it has no rule for `failed`, so that goes on down
serving.on("fetched", pop=True, do=lambda: print("Here you are."))
serving.on("failed", pop=True, do=lambda: print("Sorry, no drink today."))

DAY: list[str | int] = [
    *(600, "battery_low", 3600),
    *("thirsty", "chosen", "at_fridge", "gives"),
    *("thirsty", "chosen", "at_fridge", "stuck"),
]


def play(robot: Machine[Any]) -> None:
    for happening in DAY:
        if isinstance(happening, str):
            robot.send(happening)
        else:
            robot.tick(happening)
        paused = [frame[0].removeprefix("working/") for frame in robot.stacks.get("working", [])]
        print(f"{happening!s:12} {' > '.join([*paused, robot.states[0].removeprefix('working/')])}")


if __name__ == "__main__":
    play(Machine(chart))
