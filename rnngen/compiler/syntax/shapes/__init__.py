"""The inference of shapes. The parser needs it for `len(x)` and for the sizes that a layer takes from its arguments."""
