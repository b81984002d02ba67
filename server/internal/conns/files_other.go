//go:build !unix

package conns

// maxOpenFiles is for Windows, where only memory limits them.
func maxOpenFiles() int { return 1 << 20 }
