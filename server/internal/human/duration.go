package human

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Duration is a flag for a length of time that may start with days, such as 90m, 7d or 1d12h.
type Duration time.Duration

func (d Duration) Type() string { return "duration" }

// String leaves out the units that are zero, and counts in days from two on.
func (d Duration) String() string {
	length, days := time.Duration(d), ""
	if length >= 2*day {
		if days, length = strconv.FormatInt(int64(length/day), 10)+"d", length%day; length == 0 {
			return days
		}
	}
	switch text := days + length.String(); {
	case length == 0:
		return "0"
	case length%time.Hour == 0:
		return strings.TrimSuffix(text, "0m0s")
	case length%time.Minute == 0:
		return strings.TrimSuffix(text, "0s")
	default:
		return text
	}
}

var errDuration = errors.New("want a length of time that is not negative, such as 90m, 36h or 7d")

func (d *Duration) Set(text string) error {
	var days uint64
	var err error
	if number, rest, found := strings.Cut(text, "d"); found {
		if days, err = strconv.ParseUint(number, 10, 16); err != nil {
			return errDuration
		}
		if text = rest; rest == "" {
			text = "0"
		}
	}
	length, err := time.ParseDuration(text)
	if err != nil || length < 0 || length > math.MaxInt64-time.Duration(days)*day {
		return errDuration
	}
	*d = Duration(time.Duration(days)*day + length)
	return nil
}
