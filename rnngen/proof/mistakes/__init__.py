"""Points at the mistake behind refuted claims about gradients: the first claim to fail, and the term that is wrong.

blame -> terms -> replay. All of it is advice from a sample in doubles, and no verdict rests on it.
"""

from rnngen.proof.mistakes.blame import find_mistake

__all__ = ["find_mistake"]
