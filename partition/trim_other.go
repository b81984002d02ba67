//go:build !linux || !cgo

package partition

func trimC() {}
