package cli

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/human"
)

// indexOptions has the commands of "trestle index".
type indexOptions struct{ clientFlags }

type indexView struct {
	Property      string `json:"property"`
	Ready         bool   `json:"ready"`
	Ranges        int    `json:"ranges"`
	RangesReady   int    `json:"ranges_ready"`
	EntitiesBuilt int    `json:"entities_built"`
}

func viewIndexes(indexes []client.Index) []indexView {
	views := make([]indexView, len(indexes))
	for i, index := range indexes {
		views[i] = indexView{index.Property, index.Ready(), index.Ranges, index.RangesReady, index.EntitiesBuilt}
	}
	return views
}

func indexState(index client.Index) string {
	if index.Ready() {
		return "ready"
	}
	return fmt.Sprintf("building: %d of %s ready, and %s into the rest", index.RangesReady, human.Count(index.Ranges, "range"), human.Entities(index.EntitiesBuilt))
}

func newIndexCommand() *cobra.Command {
	o := new(indexOptions)
	cmd := &cobra.Command{
		Use:   "index",
		Short: "Make, list and drop a table's secondary indexes",
		Example: `  trestle index create Orders Customer
  trestle index create Orders Status,Placed
  trestle index list Orders
  trestle index drop Orders Customer`,
	}
	o.register(cmd.PersistentFlags())
	return group(cmd, o.newCreateCommand(), o.newListCommand(), o.newDropCommand())
}

// tableAndIndex has a hint for properties that the shell has split at their spaces.
func tableAndIndex(cmd *cobra.Command, args []string) error {
	if len(args) > 2 {
		return misuse(cmd, errors.New("give TABLE, and then the properties as one argument, such as Status,Placed"))
	}
	return arguments("TABLE", "PROPERTY")(cmd, args)
}

func (o *indexOptions) newCreateCommand() *cobra.Command {
	var ifMissing bool
	cmd := &cobra.Command{
		Use:   "create TABLE PROPERTY[,PROPERTY...]",
		Short: "Index up to four properties, and wait until the index is ready",
		Long: `Index a property, and wait until the index is ready. Filters then use it by themselves, and queries can be ordered by it.
The table is in full use meanwhile, and the build goes on if this command is stopped.

An index may have up to four properties, with commas between them. It serves a filter with "eq" on the first ones,
and then bounds on the next one, or an order by it.`,
		Example: `  trestle index create Orders Customer
  trestle index create Orders Status,Placed
  trestle index create Orders Timestamp --if-missing`,
		Args: tableAndIndex,
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			return createIndex(cmd, c.Table(args[0]), args[1], ifMissing)
		}),
	}
	cmd.Flags().BoolVar(&ifMissing, "if-missing", false, "if the index exists already, only wait for it")
	return cmd
}

func createIndex(cmd *cobra.Command, table *client.Table, property string, ifMissing bool) error {
	var state atomic.Pointer[string]
	state.Store(new("Starting"))
	started, note := time.Now(), func(index client.Index) { state.Store(new("Index " + indexState(index))) }
	p := startProgress(cmd, func() string { return *state.Load() })
	err := table.CreateIndex(cmd.Context(), property, note)
	if ifMissing && errors.Is(err, client.ErrIndexExists) {
		err = table.WaitForIndex(cmd.Context(), property, note)
	}
	p.stop()
	switch {
	case err == nil:
		notef(cmd, "The index on %s is ready, after %v.", human.Safe(property), since(started))
	case cmd.Context().Err() != nil:
		return errors.New(`interrupted, but a build that has begun goes on: "trestle index list" shows it`)
	}
	return err
}

func (o *indexOptions) newListCommand() *cobra.Command {
	var output summaryForm
	cmd := &cobra.Command{
		Use:     "list TABLE",
		Short:   "List a table's indexes, and how far each has got",
		Example: "  trestle index list Orders",
		Args:    oneArgument("TABLE"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			indexes, err := c.Table(args[0]).Indexes(cmd.Context())
			if err != nil {
				return err
			}
			rows := [][]any{{"PROPERTY", "STATE"}}
			for _, index := range indexes {
				rows = append(rows, []any{index.Property, indexState(index)})
			}
			return output.print(cmd, rows, viewIndexes(indexes))
		}),
	}
	output.register(cmd.Flags())
	return cmd
}

func (o *indexOptions) newDropCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "drop TABLE PROPERTY[,PROPERTY...]",
		Short:   "Drop an index",
		Long:    "Drop an index. No entity changes. Filters give the same results without it, but queries can no longer be ordered by the property.",
		Example: "  trestle index drop Orders Customer",
		Args:    tableAndIndex,
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			if err := c.Table(args[0]).DropIndex(cmd.Context(), args[1]); err != nil {
				return err
			}
			notef(cmd, "Dropped the index on %s.", human.Safe(args[1]))
			return nil
		}),
	}
}
