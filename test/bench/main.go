// Command bench measures Trestle beside Azurite, etcd and PostgreSQL, and as it grows. Run it with "make bench" and
// "make bench-growth". It is a module of its own, so that Trestle's does not depend on etcd or pgx.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// The commands with which this program runs itself as a server.
const etcdCommand, ceilingCommand = "etcd-node", "do-nothing"

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	command := ""
	if len(args) > 0 {
		command, args = args[0], args[1:]
	}
	switch {
	case command == etcdCommand && len(args) == 3:
		return serveEtcd(args[0], args[1], args[2])
	case command == ceilingCommand && len(args) == 1:
		return serveCeiling(args[0])
	case command == "chart" && len(args) == 1:
		return drawChartOf(args[0])
	case command == "compare" || command == "growth":
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		if command == "growth" {
			return runGrowth(ctx, args)
		}
		return runCompare(ctx, args)
	default:
		return errors.New("usage: bench compare [FLAGS] | growth [FLAGS] | chart RESULTS.json")
	}
}

func parseFlags(flags *flag.FlagSet, args []string) error {
	if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
		return err
	}
	return fmt.Errorf("%q is not a flag", flags.Arg(0))
}

// choose returns the items that a comma-separated list names, or all of them for an empty list.
func choose[T any](list string, all []T, name func(T) string) ([]T, error) {
	if list == "" {
		return all, nil
	}
	var names []string
	for _, item := range all {
		names = append(names, name(item))
	}
	var chosen []T
	for wanted := range strings.SplitSeq(list, ",") {
		i := slices.Index(names, wanted)
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s", wanted, strings.Join(names, ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func writeJSON(path string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}
