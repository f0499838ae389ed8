//go:build !linux

package hold

// isBeingWritten cannot be known here, so only the quiet time guards against a half-written file.
func isBeingWritten(string) bool { return false }
