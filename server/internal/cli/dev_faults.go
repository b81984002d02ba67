package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"trestle/server/internal/inject"
)

// faultFlags are the faults that "trestle dev" injects. No other command has them.
type faultFlags struct{ inject.Faults }

func (f *faultFlags) register(flags *pflag.FlagSet) {
	f.DelayShare = 1
	flags.Var((*share)(&f.Busy), "busy", "answer this `SHARE` of requests, such as 10%, with ServerBusy")
	flags.DurationVar(&f.Delay, "delay", 0, "delay requests by this `DURATION`, such as 200ms")
	flags.Var((*share)(&f.DelayShare), "delay-share", "apply --delay to this `SHARE` of requests")
	flags.Var((*share)(&f.ShortPages), "short-pages", "return this `SHARE` of pages short, or empty with more to come")
	flags.Uint64Var(&f.Seed, "fault-seed", 0, "`NUMBER` that chooses the requests which meet those faults")
}

func (f faultFlags) faults(flags *pflag.FlagSet) (inject.Faults, error) {
	if err := f.Check(); err != nil {
		return f.Faults, fmt.Errorf("--delay: %w", err) // The shares were checked as they were read.
	}
	switch {
	case flags.Changed("delay-share") && !flags.Changed("delay"):
		return f.Faults, errors.New("--delay-share needs --delay")
	case flags.Changed("fault-seed") && !slices.ContainsFunc([]string{"busy", "delay", "short-pages"}, flags.Changed):
		return f.Faults, errors.New("--fault-seed needs --busy, --delay or --short-pages")
	case f.DelayShare == 0:
		f.Delay = 0
	}
	return f.Faults, nil
}

func describeFaults(f inject.Faults) string {
	var parts []string
	if f.Busy > 0 {
		parts = append(parts, fmt.Sprintf("%v of requests get ServerBusy", share(f.Busy)))
	}
	if f.Delay > 0 {
		parts = append(parts, fmt.Sprintf("%v of requests wait %v", share(f.DelayShare), f.Delay))
	}
	if f.ShortPages > 0 {
		parts = append(parts, fmt.Sprintf("%v of pages are short or empty", share(f.ShortPages)))
	}
	return fmt.Sprintf("Faults are on, with --fault-seed %d: %s.", f.Seed, strings.Join(parts, ", "))
}

// share is a flag for a number from 0 to 1, which may be given as a percentage.
type share float64

func (s share) Type() string { return "share" }

func (s share) String() string {
	if s == 0 {
		return ""
	}
	return fmt.Sprintf("%.6g%%", 100*float64(s))
}

func (s *share) Set(text string) error {
	text, percent := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(text, 64)
	if percent {
		value /= 100
	}
	if err != nil || !(value >= 0 && value <= 1) {
		return errors.New("want a share from 0 to 1, or from 0% to 100%")
	}
	*s = share(value)
	return nil
}
