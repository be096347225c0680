"""The mesh that every enrolment starts from, and the command that bakes it."""
