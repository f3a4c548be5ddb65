"""The tables of a durable world, and all that reads or writes them. Nothing here knows charts or machines."""
