"""Every limit on a model file. Each sits far above real models and is checked before the work it bounds."""

FILE_BYTES = 256 * 1024  # with all that it imports
NESTING = 100  # calls and indices inside one another, the bodies of called functions included
LAYER_DEPTH = 32  # layers that call layers, and imports that import
OPERATIONS = 100_000  # in a whole file, once its functions, loops and layers are expanded
NUMBER_BITS = 4096  # of the numerator or denominator of a constant
RANK = 6  # axes of a value at one step
EINSUM_OPERANDS = 32
AXIS = 2**20  # elements along one axis
ELEMENTS = 2**28  # of one value, of the steps that one delay holds, and of all declarations together
DELAY = 2**16  # the k of t-k and t+k

HESSIAN_PARAMETERS = 10_000
ESTIMATED_PARAMETERS = 1000  # `estimate` takes a Hessian and its eigenvectors in each round
JACOBIAN_STATE = 10_000  # real numbers in the state

PROOF_SECONDS = 300  # for all of `rnngen check`; what is left then is undecided
CLAIM_SECONDS = 20  # for one claim
PROOF_TERMS = 100_000  # of one polynomial
PROOF_ELEMENTS = 10_000  # terms of a sum, or values of an index, that a proof at the declared sizes writes out
PROOF_STEPS = 5000  # of a sequence that is tried as a counterexample
PROOF_DECIMAL_WORK = 3 * 10**6  # scalar operations of one high-precision run; a larger one is bounded in doubles
PROOF_DOUBLE_WORK = 10**8  # of one run in doubles; a claim that needs more cannot be refuted

EXPORT_CONSTANTS = 2**23  # about 100 MB of C
EXPORT_STACK_BYTES = 2**22
EXPORT_STATE_BYTES = 2**30

IMPORT_BYTES = 2**30  # of a file that is imported
IMPORT_ELEMENTS = 2**23  # that an ONNX graph computes in one step, and of one of its tensors
