"""`rnngen export`: a trained model as standalone C, for one sequence: live, or whole if the model needs the future.

The plan and the loops are those of any other build. What differs is what they are compiled against: one row
and one thread (templates/standalone), with the weights as constants or loaded at run time.
"""

from rnngen.standalone.driver import Export, export, write_export

__all__ = ["Export", "export", "write_export"]
