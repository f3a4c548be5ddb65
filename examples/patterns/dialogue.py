"""A branching dialogue, played in the terminal. `choices()` lists the answers that are open just now.

python examples/patterns/dialogue.py
"""

from pathlib import Path

from fsm_actors import Machine, load

chart = load(Path(__file__).with_name("dialogue.yaml"))


def main() -> None:
    talk = Machine(chart)
    while talk.outcome is None:
        print(f"\nFerryman: {chart[talk.states[0]].meta}")
        answers = {str(number): rule for number, rule in enumerate(talk.choices(), 1)}
        for number, rule in answers.items():
            print(f"  {number}. {rule.meta}")
        while (typed := input("> ").strip()) not in answers:
            print(f"Type a number from 1 to {len(answers)}.")
        talk.send(answers[typed].event)
    print(f"\nFerryman: {chart[talk.outcome].meta}")


if __name__ == "__main__":
    try:
        main()
    except (EOFError, KeyboardInterrupt):
        print()
