// Package conformance is the one suite that every adapter must pass, in each of its modes, against the simulator.
// It has only tests. Those of one protocol's own traps are here too, since they need the same rig.
package conformance
