package cli

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/server/internal/transfer"
)

const (
	// blockRows are aligned together, under one header. A whole table could not be held.
	blockRows      = 1000
	cellCharacters = 60
)

// entityBlock is rows for people to read.
type entityBlock struct {
	// unshortened is a column whose cells are shown whole, however long.
	unshortened string
	columns     []string
	rows        []map[string]string
}

// printEntities shows the selected properties in their order, or else the Timestamp and all that there are.
func printEntities(cmd *cobra.Command, entities transfer.Entities, selected []string) error {
	b := entityBlock{columns: []string{"PartitionKey", "RowKey"}}
	if len(selected) == 0 || slices.Contains(selected, "*") {
		selected = []string{"Timestamp"}
	}
	for _, name := range selected {
		b.addColumn(name, false)
	}
	return b.printAll(cmd, entities)
}

// printAll prints one block after another, each beginning with the columns that b has.
func (b *entityBlock) printAll(cmd *cobra.Command, entities transfer.Entities) error {
	out, printed, fixed := cmd.OutOrStdout(), false, len(b.columns)
	for e, err := range entities {
		if err == nil && len(b.rows) == blockRows {
			err = b.print(out, printed)
			*b, printed = entityBlock{columns: b.columns[:fixed], unshortened: b.unshortened}, true
		}
		if err == nil {
			err = b.add(e)
		}
		if err != nil {
			return err
		}
	}
	if len(b.rows) == 0 {
		notef(cmd, "There are no such entities.")
		return nil
	}
	return b.print(out, printed)
}

// addColumn returns the heading of the name's column, which may be spelt in another case.
func (b *entityBlock) addColumn(name string, ignoreCase bool) string {
	rules := entity.Rules{IgnoreCase: ignoreCase}
	if i := slices.IndexFunc(b.columns, func(heading string) bool { return rules.SameName(heading, name) }); i >= 0 {
		return b.columns[i]
	}
	b.columns = append(b.columns, name)
	return name
}

func (b *entityBlock) add(e client.Entity) error {
	row := map[string]string{"PartitionKey": plainCell(e.PartitionKey), "RowKey": plainCell(e.RowKey), "Timestamp": e.Timestamp.Format(time.RFC3339)}
	if e.IgnoreCase {
		// The keys and Timestamp may have been selected in another case.
		for _, heading := range b.columns {
			row[heading] = row[entity.Rules{IgnoreCase: true}.Canonical(heading)]
		}
	}
	for _, p := range e.Properties {
		text, err := transfer.Text(p)
		if err != nil {
			return err
		}
		if short := fmt.Sprintf("%.*s", cellCharacters, text); short != text && p.Name != b.unshortened {
			text = short + "…"
		}
		row[b.addColumn(p.Name, e.IgnoreCase)] = plainCell(text)
	}
	b.rows = append(b.rows, row)
	return nil
}

// plainCell quotes what would look like the dash of a missing property. It keeps no hold on the entity's page.
func plainCell(text string) string {
	if text == "" || text == "-" {
		return strconv.Quote(text)
	}
	return strings.Clone(text)
}

func (b *entityBlock) print(out io.Writer, afterAnother bool) error {
	if afterAnother {
		fmt.Fprintln(out)
	}
	rows := make([][]any, 1+len(b.rows))
	for _, name := range b.columns {
		rows[0] = append(rows[0], name)
		for i, row := range b.rows {
			rows[1+i] = append(rows[1+i], row[name])
		}
	}
	return printTable(out, rows)
}
