"""The public classes. Each is a thin facade over the layers below, which know only the bases of these classes."""
