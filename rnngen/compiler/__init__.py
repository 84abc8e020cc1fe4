"""From a model file to a verified package. pipeline.py names the stages in their order, and builder/ runs a build.

The other folders of `rnngen` are built on this one, which imports none of them.
"""
