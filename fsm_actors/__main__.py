"""`python -m fsm_actors` is the `fsm-actors` command."""

from fsm_actors.cli import main

if __name__ == "__main__":
    main()
