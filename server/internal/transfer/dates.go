package transfer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"trestle/proto/entity"
)

// DateOrder says how to read a date such as 01/02/2024.
type DateOrder string

const (
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
)

var (
	// clearDates have one reading.
	clearDates = []string{
		"2006-1-2", "2006/1/2", "2 Jan 2006", "2-Jan-2006", "2 January 2006",
		"Jan 2, 2006", "January 2, 2006", "Jan 2 2006", "January 2 2006",
	}
	orderedDates = map[DateOrder][]string{DayFirst: {"2/1/2006", "2-1-2006", "2.1.2006"}, MonthFirst: {"1/2/2006", "1-2-2006", "1.2.2006"}}

	// dottedDate's groups are the day and the month, in either order.
	dottedDate = regexp.MustCompile(`^\s*(\d\d?)\.(\d\d?)\.\d{4}`)
	shortYear  = regexp.MustCompile(`^(\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})|[A-Za-z]{3,9}[- ]\d\d?,?)[-/. ]\d\d$`)

	// clock's groups are the hour, minute, second, fraction, half of the day, and the offset's sign, hours and minutes.
	clock = regexp.MustCompile(`(?i)(?:T|,? +)(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?[ \x{202f}]?([AP]M)? ?` +
		`(?:Z|UTC|GMT|([+-])([01]\d|2[0-3])(?::?([0-5]\d))?)?$`)
)

const errWhichOrder ambiguityError = "may have the day or the month first: give --date-order dmy or --date-order mdy"

const (
	longestDate    = 64
	fractionDigits = 7
)

var (
	errTooFine   = errors.New("is finer than the 100 ns of a DateTime")
	errShortYear = errors.New("has no century: write its year with four digits")
)

// parseDateTime takes a time with no offset to be in UTC, as the server does.
func parseDateTime(text string, order DateOrder) (time.Time, error) {
	t, err := parseUTC(text)
	if err != nil {
		t, err = parseSpelledTime(text, order)
	}
	if ticks := entity.TicksOf(t); err == nil && (ticks < entity.MinTicks || ticks > entity.MaxTicks) {
		err = errors.New("is outside the years 1601 to 9999")
	}
	return t.UTC(), err
}

// parseOffsetTime reads all that parseDateTime does, so a time with no offset is in UTC here too.
func parseOffsetTime(text string, order DateOrder) (entity.Value, error) {
	t, err := parseDateTime(text, order)
	if err != nil {
		return entity.Value{}, err
	}
	if parts := clock.FindStringSubmatch(text); parts != nil {
		t = t.In(time.FixedZone("", 60*offsetMinutes(parts)))
	}
	value, ok := entity.DateTimeOffset(t)
	if !ok {
		err = errors.New("has an offset of more than 14 hours, or is outside the years 1601 to 9999")
	}
	return value, err
}

// parseUTC is the quick way for what an export or a database writes: ISO 8601 in UTC, or with no offset.
func parseUTC(text string) (time.Time, error) {
	switch local := strings.TrimSuffix(text, "Z"); {
	case len(text) == len(time.DateOnly) && text[4] == '-':
		return time.Parse(time.DateOnly, text)
	case len(local) < len(time.DateTime) || len(local) > len(time.DateTime)+len(".")+fractionDigits || local[4] != '-' || local[13] != ':':
		return time.Time{}, errMalformed
	case local[10] == 'T':
		return time.Parse("2006-01-02T15:04:05", local)
	default:
		return time.Parse(time.DateTime, local)
	}
}

func parseSpelledTime(text string, order DateOrder) (time.Time, error) {
	if len(text) > longestDate {
		return time.Time{}, errMalformed
	}
	parts := clock.FindStringSubmatch(text)
	if parts == nil {
		return parseDate(text, order)
	}
	date, err := parseDate(strings.TrimSuffix(text, parts[0]), order)
	if err != nil {
		return date, err
	}
	sinceMidnight, err := readClock(parts)
	return date.Add(sinceMidnight), err
}

func parseDate(text string, order DateOrder) (time.Time, error) {
	if date, ok := parseAny(clearDates, text); ok {
		return date, nil
	}
	if order == "" && dottedDate.MatchString(text) {
		order = DayFirst // As nearly everywhere that writes dots.
	}
	dayFirst, isDayFirst := parseAny(orderedDates[DayFirst], text)
	monthFirst, isMonthFirst := parseAny(orderedDates[MonthFirst], text)
	isDayFirst, isMonthFirst = isDayFirst && order != MonthFirst, isMonthFirst && order != DayFirst
	switch {
	case isDayFirst && isMonthFirst && !dayFirst.Equal(monthFirst):
		return time.Time{}, errWhichOrder
	case isDayFirst:
		return dayFirst, nil
	case isMonthFirst:
		return monthFirst, nil
	case shortYear.MatchString(text):
		return time.Time{}, errShortYear
	default:
		return time.Time{}, errMalformed
	}
}

// assumesDayFirst reports whether a date would be another if its order were given as MonthFirst.
func assumesDayFirst(text string, order DateOrder) bool {
	parts := dottedDate.FindStringSubmatch(text)
	return order == "" && parts != nil && amount(parts[1]) <= 12 && amount(parts[1]) != amount(parts[2])
}

// seeTime records what the reading of a time takes for granted or drops.
func (c *column) seeTime(typ entity.Type, line int, text string, order DateOrder) {
	if _, err := parseUTC(text); err == nil {
		return
	}
	if assumesDayFirst(text, order) {
		c.dayFirst.first(line, text)
	}
	if typ == entity.TypeDateTime && c.offset.line == 0 {
		if parts := clock.FindStringSubmatch(strings.TrimSpace(text)); parts != nil && offsetMinutes(parts) != 0 {
			c.offset.first(line, text)
		}
	}
}

// namesMonth reports whether text has digits and a month's name, and no words but those of a date, as 14-Mar-26 and Mar-26 do.
func namesMonth(text string) (names bool) {
	if len(text) > longestDate || !strings.ContainsAny(text, "0123456789") {
		return false
	}
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) }) {
		isMonth, known := dateWords[strings.ToLower(word)]
		if !known {
			return false
		}
		names = names || isMonth
	}
	return names
}

// dateWords is true for the months.
var dateWords = func() map[string]bool {
	words := map[string]bool{"sept": true, "am": false, "pm": false, "utc": false, "gmt": false, "st": false, "nd": false, "rd": false, "th": false}
	for i := range 12 {
		month, day := strings.ToLower(time.Month(i+1).String()), strings.ToLower(time.Weekday(i%7).String())
		words[month], words[month[:3]], words[day], words[day[:3]] = true, true, false, false
	}
	return words
}()

func parseAny(layouts []string, text string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// readClock returns how long after midnight in UTC the groups of clock are.
func readClock(parts []string) (time.Duration, error) {
	hour, fraction, half := amount(parts[1]), strings.TrimRight(parts[4], "0"), strings.ToUpper(parts[5])
	switch {
	case hour > 23 || half != "" && (hour == 0 || hour > 12):
		return 0, errMalformed
	case len(fraction) > fractionDigits:
		return 0, errTooFine
	case half == "AM":
		hour %= 12
	case half == "PM":
		hour = hour%12 + 12
	}
	seconds, nanoseconds := 60*(60*hour+amount(parts[2])-offsetMinutes(parts))+amount(parts[3]), amount((fraction + "000000000")[:9])
	return time.Duration(seconds)*time.Second + time.Duration(nanoseconds), nil
}

func offsetMinutes(parts []string) int {
	offset := 60*amount(parts[7]) + amount(parts[8])
	if parts[6] == "-" {
		return -offset
	}
	return offset
}

func amount(digits string) int {
	n, _ := strconv.Atoi(cmp.Or(digits, "0")) // The expression has matched digits.
	return n
}

// clockText writes a time of day or a duration, for which there is no type. The unit is at most a second.
func clockText(count int64, unit time.Duration) string {
	sign, size := "", uint64(count)
	if count < 0 {
		sign, size = "-", -size
	}
	perHour := uint64(time.Hour / unit)
	return fmt.Sprintf("%s%02d", sign, size/perHour) + time.Time{}.Add(time.Duration(size%perHour)*unit).Format(":04:05.999999999")
}
