"""Time: what is due when (`timeline`), and who acts then (`turns`).

They draw on timers and updates (`scheduler`), delayed mail (`agenda`) and tick hooks (`hooks`).
"""
