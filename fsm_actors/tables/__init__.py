"""Tables into and out of worlds and swarms.

`cells` reads the cells of a table, and `population` makes entities' data of them. `frames` gives a row for each
entity. A `series` takes a row for each period of a run, with the columns that `fields` asks for. `writing`, `plot`
and `display` show tables as files, as pictures and in a notebook.
"""
