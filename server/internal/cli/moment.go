package cli

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"trestle/client"
	"trestle/proto/entity"
)

const (
	momentForms = "RFC 3339, such as 2026-01-02T14:03:00Z, or a duration ago, such as 90m, 2h or 7d"
	asOfUsage   = "read a table with history as it was at this `TIME`: " + momentForms
)

// moment is a flag for a time in a table's past.
type moment struct {
	text string
	// at is zero if the time was given as ago.
	at  time.Time
	ago time.Duration
}

func (m *moment) Type() string   { return "time" }
func (m *moment) String() string { return m.text }

func (m *moment) Set(text string) error {
	*m = moment{text: text}
	// To the SDK, the zero time is the present.
	if at, err := time.Parse(time.RFC3339, text); err == nil && at.Year() > 1 {
		m.at = at
		return nil
	}
	var ok bool
	if m.ago, ok = parseAgo(text); !ok && text != "now" {
		return errors.New("want " + momentForms)
	}
	return nil
}

// Four digits of days keep a duration from overflowing.
var leadingDays = regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?)d(\d.*)?$`)

// parseAgo is time.ParseDuration, with days and without a sign.
func parseAgo(text string) (time.Duration, bool) {
	var days float64
	if match := leadingDays.FindStringSubmatch(text); match != nil {
		days, _ = strconv.ParseFloat(match[1], 64) // The pattern allows only numbers.
		text = "0s" + match[2]
	}
	ago, err := time.ParseDuration(text)
	ago += time.Duration(days * float64(24*time.Hour))
	return ago, err == nil && ago >= 0 && !strings.ContainsAny(text, "+-")
}

// resolve returns the zero time if the flag was not given. It counts back from the server's clock, since this machine's may be off.
func (m *moment) resolve(ctx context.Context, table *client.Table) (time.Time, error) {
	if m.text == "" || !m.at.IsZero() {
		return m.at, nil
	}
	description, err := table.Describe(ctx)
	return description.Now.Add(-m.ago), err
}

// exactly gives a time in a form that names the same moment when it is given back.
func exactly(at time.Time) string { return at.UTC().Truncate(entity.Tick).Format(time.RFC3339Nano) }
