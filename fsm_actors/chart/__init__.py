"""What a machine is: the builder, the checked model, expressions and file formats. Pure data.

The builder and the file readers both write a `spec`; `build` checks it and makes the frozen `model`.
"""
