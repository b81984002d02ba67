//go:build !faults

package main

import (
	"context"
	"time"
)

// wallClock is the system's. Only a build with the tag "faults" can be given another.
func wallClock(context.Context) func() time.Time { return time.Now }
