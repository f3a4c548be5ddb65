"""Time: who has a turn in which tick (`scheduler`), delayed mail (`agenda`) and tick hooks (`hooks`)."""
