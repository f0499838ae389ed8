// Package bench holds only benchmarks, which make bench runs. Each takes
// phasegate and its peers in turn, prints a table, and fails if a target is missed.
package bench
