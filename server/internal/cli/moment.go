package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/server/internal/human"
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
	// RFC 3339 also allows lower case, and a space for the T, as "date --rfc-3339" prints. To the SDK, the zero time is the present.
	if at, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1)); err == nil && at.Year() > 1 {
		m.at = at
		return nil
	}
	if text != "now" && (*human.Duration)(&m.ago).Set(text) != nil {
		return errors.New("want " + momentForms)
	}
	return nil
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
