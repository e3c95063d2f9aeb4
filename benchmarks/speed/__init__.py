"""Every feature's time and memory, through each interface, beside its peer. docs/speed.md gives the method."""
