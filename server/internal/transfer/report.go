package transfer

import (
	"fmt"
	"strings"

	"trestle/proto/entity"
)

// Report is what a check of a file found.
type Report struct {
	// Entities is how many rows can be imported, and Bad how many cannot.
	Entities, Bad int
	// Columns has the two keys, and then each column that has a value.
	Columns []Column
	// Notes are sentences on whatever is guessed, renamed or left out.
	Notes []string
	// ExtendedTypes is set if the file has a type that only some tables take.
	ExtendedTypes bool
}

// Column is what a column, or a member of the file's objects, becomes.
type Column struct {
	Header, Property string
	// Types has more than one where rows differ.
	Types   []entity.Type
	Values  int
	Example string
}

const exampleCharacters = 40

func example(text string) string { return fmt.Sprintf("%.*s", exampleCharacters, text) }

func (report *Report) count(r *row) {
	if report.Columns == nil {
		report.Columns = []Column{
			{Header: strings.Clone(r.keyColumns[0]), Property: partitionKey, Types: []entity.Type{entity.TypeString}, Example: example(r.PartitionKey)},
			{Header: strings.Clone(r.keyColumns[1]), Property: rowKey, Types: []entity.Type{entity.TypeString}, Example: example(r.RowKey)},
		}
	}
	report.Columns[0].Values++
	report.Columns[1].Values++
	for i, c := range r.sources {
		value := r.Properties[i].Value
		if c.counts == nil {
			c.counts, c.example = map[entity.Type]int{}, example(string(value.AppendTo(nil)))
		}
		c.counts[value.Type()]++
		report.ExtendedTypes = report.ExtendedTypes || value.Type().Extended()
	}
}

func (report *Report) describe(s *schema) {
	var guessed []string
	for _, c := range s.columns {
		if c.counts == nil {
			continue
		}
		described := Column{Header: c.header, Property: c.name, Example: c.example}
		for t := range entity.Types {
			if c.counts[t] > 0 {
				described.Types, described.Values = append(described.Types, t), described.Values+c.counts[t]
			}
		}
		report.Columns = append(report.Columns, described)
		switch {
		case s.Rename[c.header] != "":
		case c.unnamed:
			s.note("A column with no header becomes the property %s.", c.name)
		case c.name != c.header:
			s.note("%q becomes the property %s.", c.header, c.name)
		}
		if at := c.dayFirst; at.line != 0 {
			s.note("The day is assumed to come first in %q, as in %.40q on line %d: give --date-order mdy if it does not.", c.header, at.text, at.line)
		}
		if at := c.offset; at.line != 0 {
			s.note("The times of %q become UTC and lose their offsets, as %.40q on line %d does: --type %q keeps them.", c.header, at.text, at.line, c.header+"=DateTimeOffset")
		}
		if note := c.azNote(); note != "" {
			s.note("%s", note)
		}
		if c.guessed != 0 && c.guessed != entity.TypeString {
			guessed = append(guessed, c.name+" "+c.guessed.Name())
		}
	}
	if len(guessed) > 0 {
		s.note("Guessed types: %s.", strings.Join(guessed, ", "))
	}
	report.Notes = s.notes
}
