"""Everything that learns or bakes: enrolment, the trainers of the shipped networks, the studio and the template."""

import sys

# On Linux, PyPI's torch imports triton along with any optimiser, and triton's LLVM crashes the process if Mesa's is
# already loaded for OpenGL. Nothing here uses triton, and torch does without one that cannot be imported.
sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
