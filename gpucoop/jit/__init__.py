"""`@gp.kernel`: sorts a call's arguments into kinds, and traces, compiles and launches."""
