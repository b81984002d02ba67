package console

import (
	"strings"
	"time"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/server/internal/human"
)

// parsePast reads a time, or a duration ago, which is counted from this node's clock. It returns nil for no text.
func parsePast(field, text string) (*entity.Ticks, error) { return parseMoment(field, text, -1, "ago") }

// parseFuture is parsePast with a duration from now.
func parseFuture(field, text string) (*entity.Ticks, error) {
	return parseMoment(field, text, 1, "from now")
}

func parseMoment(field, text string, sign time.Duration, direction string) (*entity.Ticks, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	if at, valid := entity.ParseTicks(strings.Replace(strings.ToUpper(text), " ", "T", 1)); valid {
		return &at, nil
	}
	var length human.Duration
	if text != "now" && length.Set(text) != nil {
		return nil, errcode.New(errcode.InvalidInput,
			"%s must be a time in UTC, such as 2026-01-02 14:03, or a duration %s, such as 90m, 2h or 7d, not %.40q.", field, direction, text)
	}
	return new(entity.TicksOf(time.Now().Add(sign * time.Duration(length)))), nil
}

// parseExact takes no duration, which would be another time at each call of a read that has several.
func parseExact(text string) (entity.Ticks, error) {
	at, valid := entity.ParseTicks(text)
	if !valid {
		return 0, errcode.New(errcode.InvalidInput, "The moment must be a time such as 2026-01-02T14:03:00Z, not %.40q.", text)
	}
	return at, nil
}

// moment is an exact time, or empty for the present.
type moment struct{ ticks *entity.Ticks }

func (m *moment) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		return nil
	}
	at, err := parseExact(string(text))
	m.ticks = &at
	return err
}

func timeIfSet(ticks int64) string {
	if ticks == 0 {
		return ""
	}
	return entity.Ticks(ticks).String()
}
