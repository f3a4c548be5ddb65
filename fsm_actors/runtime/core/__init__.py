"""The records and flags that all parts of a world share. Nothing here knows any of those parts."""
