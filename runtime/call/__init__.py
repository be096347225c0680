"""Calls. docs/calls.md is the manual, and docs/protocol.md says what crosses the network and why."""
