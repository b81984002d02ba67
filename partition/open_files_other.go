//go:build !unix

package partition

import "math"

func openFileLimit() int { return math.MaxInt32 }
