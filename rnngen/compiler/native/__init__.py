"""Generated C to machine code: which compiler runs, with which flags, and what goes into a package's binary."""
