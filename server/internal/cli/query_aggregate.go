package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/transfer"
)

// aggregateFlags keep the order in which they were given, which is that of the columns.
type aggregateFlags struct {
	columns []aggregateColumn
	groupBy *string
}

type aggregateColumn struct {
	function, property string
	client.Aggregate
}

func (f *aggregateFlags) register(cmd *cobra.Command) {
	add := func(name, usage string, set func(string) error) {
		cmd.Flags().Func(name, usage, set)
		for _, other := range []string{"select", "top", "orderby"} {
			cmd.MarkFlagsMutuallyExclusive(name, other)
		}
	}
	function := func(name, what string, of func(string) client.Aggregate) {
		add(name, "print the "+what+" of a `PROPERTY`, worked out on the servers", func(properties string) error {
			// An empty name stays, to be refused. Without it the query might be one for every entity.
			for property := range strings.SplitSeq(properties, ",") {
				property = strings.TrimSpace(property)
				f.columns = append(f.columns, aggregateColumn{name, property, of(property)})
			}
			return nil
		})
	}
	function("sum", "sum", client.Sum)
	function("min", "least value", client.Min)
	function("max", "greatest value", client.Max)
	function("avg", "average", client.Avg)
	add("group-by", "print a count, and any of those figures, for each value of a `PROPERTY`", func(property string) error {
		if f.groupBy != nil || strings.Contains(property, ",") {
			return errors.New("entities can be grouped by only one property")
		}
		f.groupBy = new(strings.TrimSpace(property))
		return nil
	})
}

func (f *aggregateFlags) given() bool { return len(f.columns) > 0 || f.groupBy != nil }

func (f *aggregateFlags) run(ctx context.Context, table *client.Table, q client.Query) ([]client.Group, error) {
	aggregates := make([]client.Aggregate, len(f.columns))
	for i, column := range f.columns {
		aggregates[i] = column.Aggregate
	}
	if f.groupBy != nil {
		return table.GroupBy(ctx, q, *f.groupBy, aggregates...)
	}
	all, err := table.Aggregate(ctx, q, aggregates...)
	return []client.Group{all}, err
}

func (f *aggregateFlags) print(cmd *cobra.Command, table *client.Table, q client.Query, form string) error {
	if form != "table" && form != "json" && form != "jsonl" {
		return fmt.Errorf("--output with an aggregate must be table, json or jsonl, not %q", form)
	}
	groups, err := f.run(cmd.Context(), table, q)
	if err != nil {
		return err
	}
	if form == "table" {
		return f.printTable(cmd, groups)
	}
	views := make([]map[string]any, len(groups))
	for i, group := range groups {
		if views[i], err = f.view(group); err != nil {
			return err
		}
	}
	if form == "json" {
		return printJSON(cmd.OutOrStdout(), views)
	}
	lines := json.NewEncoder(safeOutput(cmd))
	lines.SetEscapeHTML(false)
	for i := 0; i < len(views) && err == nil; i++ {
		err = lines.Encode(views[i])
	}
	return err
}

func (f *aggregateFlags) printTable(cmd *cobra.Command, groups []client.Group) error {
	rows := [][]any{{*cmp.Or(f.groupBy, new("")), "count"}}
	for _, column := range f.columns {
		rows[0] = append(rows[0], column.function+"("+column.property+")")
	}
	for _, group := range groups {
		row := append([]any{group.Key, int64(group.Count)}, group.Results...)
		for i, value := range row {
			if row[i] = ""; value != nil {
				text, err := transfer.Text(client.Property{Value: value})
				if err != nil {
					return err
				}
				row[i] = plainCell(text)
			}
		}
		rows = append(rows, row)
	}
	for i := 0; i < len(rows) && f.groupBy == nil; i++ {
		rows[i] = rows[i][1:]
	}
	return printTable(cmd.OutOrStdout(), rows)
}

// view has a group as in {"group":"red","count":2,"sum":{"Count":17}}.
func (f *aggregateFlags) view(group client.Group) (view map[string]any, err error) {
	view = map[string]any{"count": group.Count}
	if f.groupBy != nil {
		view["group"], err = plainJSON(group.Key)
	}
	for i := 0; i < len(f.columns) && err == nil; i++ {
		column := f.columns[i]
		results, begun := view[column.function].(map[string]any)
		if !begun {
			results = make(map[string]any)
			view[column.function] = results
		}
		results[column.property], err = plainJSON(group.Results[i])
	}
	return view, err
}

// plainJSON makes every finite number a JSON number with all its digits, and any other value but a Boolean its text.
func plainJSON(value any) (any, error) {
	switch value.(type) {
	case nil, bool:
		return value, nil
	}
	text, err := transfer.Text(client.Property{Value: value})
	switch value.(type) {
	case int32, int64, float32, float64, client.Decimal:
		if json.Valid([]byte(text)) {
			return json.Number(text), err
		}
	}
	return text, err
}
