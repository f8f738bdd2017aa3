"""An invoice workflow that fails in the usual ways. `exception-router demo` runs it."""
