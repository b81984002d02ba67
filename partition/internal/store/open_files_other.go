//go:build !unix

package store

import "math"

func openFileLimit() int { return math.MaxInt32 }
