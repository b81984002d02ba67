//go:build !faults

package cli

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"trestle/server"
)

// wallClock is the system's. Only a build with the tag "faults" can be given another.
func wallClock(context.Context) func() time.Time { return time.Now }

func addFaultFlags(*pflag.FlagSet, *server.Config) {}
