"""`rnngen export`: a trained model as standalone C, for one live sequence.

The plan and the loops are those of any other build. What differs is what they are compiled against: one row
and one thread (templates/standalone), with the weights as constants.
"""

from rnngen.standalone.driver import Export, export, write_export

__all__ = ["Export", "export", "write_export"]
