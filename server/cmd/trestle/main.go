// Command trestle runs and manages Trestle.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	// Mozilla's certificate authorities, for a system that has none of its own, as the image has not.
	_ "golang.org/x/crypto/x509roots/fallback"

	"trestle/server"
	"trestle/server/internal/cli"
	"trestle/server/internal/memory"
)

func main() {
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop, and a second ends the process at once.
	context.AfterFunc(ctx, restoreSignals)
	memory.RelaxCollector()
	server.Release = describeBuild()
	os.Exit(cli.Run(ctx, server.Release))
}
