// Package headroom spares a program the garbage collections of its first few megabytes, which take a third of its start.
//
// The imports' init functions run before main could set anything. This package imports nothing, so it comes before them.
package headroom

// ballast counts as live heap, so the collector lets the heap grow by as much again. Its pages are never touched, so they take no memory.
var ballast = make([]byte, 16<<20) //nolint:unused // being there is its use
