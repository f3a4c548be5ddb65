"""Time: what is due when (`timeline`), and who acts then (`turns`).

They draw on timers and updates (`scheduler`), delayed mail and sleeps (`agenda`) and tick hooks (`hooks`). The
scheduler in turn keeps the `roster` of actors that update, the `alarms` of timers, and the `pacing` of strategies.
"""
