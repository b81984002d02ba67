package transfer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"trestle/proto/entity"
)

const (
	partitionKey = entity.PartitionKey
	rowKey       = entity.RowKey
	timestamp    = entity.Timestamp
)

// schema is what the options make of a file's names. JSON's members count as columns.
type schema struct {
	Options
	spelling spelling

	columns  []*column
	byHeader map[string]*column
	notes    []string
	noted    map[string]bool
	// used has the names in the options that the file has too.
	used map[string]bool
}

// column is where a property's values come from.
type column struct {
	header, name     string
	ignored, unnamed bool
	// err is why the column cannot be a property.
	err             error
	forced, guessed entity.Type
	spelling        spelling

	counts  map[entity.Type]int
	example string
	// dayFirst is a date whose order is assumed, and offset a time that loses its offset.
	dayFirst, offset sighting
	// hint guesses the type of the strings in az's output, which omits some types.
	hint *guess
}

func newSchema(o Options) *schema {
	o.Types, o.Rename, o.Ignore = maps.Clone(o.Types), maps.Clone(o.Rename), slices.Clone(o.Ignore)
	return &schema{
		Options: o, spelling: spelling{decimal: o.Decimal, likelyPoint: true, order: o.DateOrder},
		byHeader: map[string]*column{}, noted: map[string]bool{}, used: map[string]bool{},
	}
}

// note tells the user, once, of something that is not taken literally.
func (s *schema) note(format string, args ...any) {
	if len(args) > 0 {
		format = fmt.Sprintf(format, args...)
	}
	if !s.noted[format] {
		s.noted[format], s.notes = true, append(s.notes, format)
	}
}

// column returns the column for a header. It remembers a limited number, since JSON can have new names without end.
func (s *schema) column(header string) *column {
	if c := s.byHeader[header]; c != nil {
		return c
	}
	c := &column{header: strings.Clone(header), ignored: slices.Contains(s.Ignore, header), forced: s.Types[header], spelling: s.spelling}
	c.name = cmp.Or(s.Rename[header], propertyName(c.header))
	probe := entity.Entity{Properties: []entity.Property{{Name: c.name, Value: entity.String("")}}}
	if err := probe.Check(); err != nil {
		c.err = fmt.Errorf("%s: give --rename %q or --ignore %q", limitMessage(err), header+"=NAME", header)
	}
	if c.ignored || c.forced != 0 || s.Rename[header] != "" {
		s.used[c.header] = true
	}
	if len(s.columns) < maxColumns && len(header) <= 4*entity.MaxNameLength {
		s.columns, s.byHeader[c.header] = append(s.columns, c), c
	}
	return c
}

// claim records a column under its property's name in headers, or says why it cannot be that property.
func (c *column) claim(headers map[string]string) error {
	if c.err != nil {
		return c.err
	}
	if other, taken := headers[c.name]; taken && other != c.header {
		return fmt.Errorf("it and %q would both be the property %s: give --rename or --ignore", other, c.name)
	}
	headers[c.name] = c.header
	return nil
}

// propertyName puts one underscore for each run of characters that a name cannot have, and none at its ends.
func propertyName(header string) string {
	name := strings.Join(strings.FieldsFunc(header, func(r rune) bool { return !entity.IsNamePart(r) }), "_")
	if name != "" && !entity.IsNameStart([]rune(name)[0]) {
		name = "_" + name
	}
	return name
}

// findName returns the index of want, or else of the first name that differs only in case, or else also in spaces and punctuation, or -1.
func findName(names []string, want string) int {
	if i := slices.Index(names, want); i >= 0 || simplified(want) == "" {
		return i
	}
	if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, want) }); i >= 0 {
		return i
	}
	want = simplified(want)
	return slices.IndexFunc(names, func(name string) bool { return simplified(name) == want })
}

func simplified(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

func cutSuffixFold(name, suffix string) (string, bool) {
	cut := len(name) - len(suffix)
	if cut < 0 || !strings.EqualFold(name[cut:], suffix) {
		return name, false
	}
	return strings.TrimSpace(name[:cut]), true
}

// matchOptionsTo spells the options' names as a header does.
func (s *schema) matchOptionsTo(names []string) {
	respell := func(name string) string {
		if i := findName(names, name); i >= 0 {
			return names[i]
		}
		return name
	}
	for i, name := range s.Ignore {
		s.Ignore[i] = respell(name)
	}
	s.Types, s.Rename = respellKeys(s.Types, respell), respellKeys(s.Rename, respell)
}

func respellKeys[V any](m map[string]V, respell func(string) string) map[string]V {
	respelled := make(map[string]V, len(m))
	for name, value := range m {
		respelled[respell(name)] = value
	}
	return respelled
}

// checkOptionsUsed catches a misspelt name, which would otherwise have no effect.
func (s *schema) checkOptionsUsed() error {
	flags := []string{"--type", "--rename", "--ignore"}
	for i, names := range [][]string{slices.Sorted(maps.Keys(s.Types)), slices.Sorted(maps.Keys(s.Rename)), s.Ignore} {
		for _, name := range names {
			if !s.used[name] {
				return fmt.Errorf("%s names %q, but the file has no such column besides its keys, which are always text", flags[i], name)
			}
		}
	}
	return nil
}

// keyIndexes is where a row has its system properties, with -1 for one that it lacks.
type keyIndexes struct {
	at        [2]int
	timestamp int
	// native says that the keys are under their own names, as in a file that came from a table.
	native bool
}

func (s *schema) keyColumns() [2]string {
	return [2]string{cmp.Or(s.PartitionKey, partitionKey), cmp.Or(s.RowKey, rowKey)}
}

func (s *schema) findKeys(names []string) keyIndexes {
	wanted := s.keyColumns()
	k := keyIndexes{at: [2]int{-1, findName(names, wanted[1])}, timestamp: -1}
	if s.Partition == nil {
		k.at[0] = findName(names, wanted[0])
	}
	if k.native = s.Partition == nil && wanted == [2]string{partitionKey, rowKey}; !k.native {
		return k
	}
	// Beside keys that are spelt exactly, "timestamp" is a property like any other.
	if k.timestamp = slices.Index(names, timestamp); k.at[0] >= 0 && names[k.at[0]] != partitionKey {
		k.timestamp = findName(names, timestamp)
	}
	return k
}

func (k keyIndexes) missing(s *schema) error {
	switch wanted := s.keyColumns(); {
	case k.at[0] < 0 && s.Partition == nil && k.at[1] < 0:
		return fmt.Errorf("there is no %q and no %q: choose the key columns with --partition-key and --row-key", wanted[0], wanted[1])
	case k.at[0] < 0 && s.Partition == nil:
		return fmt.Errorf("there is no %q: choose a column with --partition-key, or one value with --partition", wanted[0])
	case k.at[1] < 0:
		return fmt.Errorf("there is no %q: choose a column with --row-key", wanted[1])
	}
	return nil
}

// isSystem reports whether a row's ith name is a key, or a Timestamp that is to be dropped.
func (s *schema) isSystem(k keyIndexes, i int, name string) bool {
	if i == k.timestamp && s.Rename[name] == "" && !slices.Contains(s.Ignore, name) {
		s.note("The file's Timestamps are not kept, since the table gives its own.")
		return true
	}
	// A key's column that is renamed is wanted as a property too.
	return (i == k.at[0] || i == k.at[1]) && s.Rename[name] == ""
}
