"""The classes that users hold. Each is a thin face on the layers below, which know only the bases of these classes."""
