package cli

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"trestle/client"
	"trestle/proto/keys"
)

// tableOptions has the commands of "trestle table".
type tableOptions struct{ clientFlags }

type tableView struct {
	Name string `json:"name"`
}

func newTableCommand() *cobra.Command {
	o := new(tableOptions)
	cmd := &cobra.Command{
		Use:   "table",
		Short: "Make, list, change, delete and undelete an account's tables",
		Example: `  trestle table create Orders
  trestle table list
  trestle table set Orders --ttl 720h
  trestle table delete Orders`,
	}
	o.register(cmd.PersistentFlags())
	return group(cmd, o.newCreateCommand(), o.newListCommand(), o.newShowCommand(), o.newSetCommand(), o.newRenameCommand(),
		o.newTruncateCommand(), o.newDeleteCommand(), o.newDeletedCommand(), o.newUndeleteCommand(), o.newPurgeCommand())
}

func (o *tableOptions) newCreateCommand() *cobra.Command {
	var ifMissing bool
	var wanted tableOptionFlags
	cmd := &cobra.Command{
		Use:   "create TABLE",
		Short: "Make an empty table",
		Long: `Make an empty table. Its name is 3 to 63 letters and digits, and starts with a letter.
Without options it behaves as Azure's do. They cannot be changed later.`,
		Example: `  trestle table create Orders
  trestle table create Orders --if-missing
  trestle table create Ledger --extended-types --ignore-property-case
  trestle table create Events --slots 256`,
		Args: oneArgument("TABLE"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			switch err := c.CreateTableWith(cmd.Context(), args[0], client.TableOptions(wanted)); {
			case err == nil:
				notef(cmd, "Made the table %s.", args[0])
			case !ifMissing || !errors.Is(err, client.ErrTableExists):
				return err
			case wanted != tableOptionFlags{}:
				existing, err := c.Table(args[0]).Describe(cmd.Context())
				if err != nil {
					return fmt.Errorf("the table exists, but its options could not be read: %w", err)
				}
				return wanted.check(existing)
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&ifMissing, "if-missing", false, "succeed if the table exists already, with the options given")
	wanted.register(cmd.Flags())
	return cmd
}

// tableOptionFlags are those of a command that may make a table.
type tableOptionFlags client.TableOptions

func (f *tableOptionFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.ExtendedTypes, "extended-types", false, "let the table hold the types Single, Decimal and DateTimeOffset")
	flags.BoolVar(&f.IgnorePropertyCase, "ignore-property-case", false, "have the table take names that differ only in case for one property")
	flags.Func("slots", "hash the partitions over `N` slots rather than 16: more spread keys that only rise, and slow queries across partitions", func(text string) (err error) {
		if f.Slots, err = strconv.Atoi(text); err != nil || !(keys.Table{Slots: f.Slots}).Valid() {
			return errors.New("it must be a power of two, up to 256")
		}
		return nil
	})
}

// check fails if a table lacks an option that is wanted.
func (f *tableOptionFlags) check(existing client.Description) error {
	const lacks = "the table %s was made without %s, which cannot be added"
	switch {
	case f.ExtendedTypes && !existing.ExtendedTypes:
		return fmt.Errorf(lacks, existing.Name, "--extended-types")
	case f.IgnorePropertyCase && !existing.IgnorePropertyCase:
		return fmt.Errorf(lacks, existing.Name, "--ignore-property-case")
	case f.Slots != 0 && existing.Slots == 0:
		return fmt.Errorf("the table %s exists, and the node is too old to say whether it has %d slots", existing.Name, f.Slots)
	case f.Slots != 0 && existing.Slots != f.Slots:
		return fmt.Errorf("the table %s was made with --slots %d, which cannot be changed", existing.Name, existing.Slots)
	}
	return nil
}

func (o *tableOptions) newListCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the tables",
		Example: `  trestle table list
  trestle table list -o name | xargs -I{} trestle export {} {}.jsonl`,
		Args: cobra.NoArgs,
		RunE: o.connected(func(cmd *cobra.Command, _ []string, c *client.Client) error {
			var form summaryForm
			if output != "name" && form.Set(output) != nil {
				return fmt.Errorf("--output must be table, name or json, not %q", output)
			}
			views, rows := []tableView{}, [][]any{{"NAME"}}
			for name, err := range c.ListTables(cmd.Context(), client.TableQuery{}) {
				if err != nil {
					return err
				}
				views, rows = append(views, tableView{name}), append(rows, []any{name})
			}
			if output == "name" {
				rows = rows[1:]
			}
			return form.print(cmd, rows, views)
		}),
	}
	cmd.Flags().StringVarP(&output, "output", "o", "table", "`FORM` to print: table, name or json")
	return cmd
}

func (o *tableOptions) newRenameCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rename OLD NEW",
		Short: "Give a table another name",
		Long: `Give a table a name that is not in use, at one moment. It keeps its ETags, settings, history and access policies.
A SAS names its table, so one for the old name does not reach the new.`,
		Example: "  trestle table rename Orders Orders2024",
		Args:    arguments("OLD", "NEW"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			if err := c.RenameTable(cmd.Context(), args[0], args[1]); err != nil {
				return err
			}
			notef(cmd, "Renamed the table %s to %s.", args[0], args[1])
			return nil
		}),
	}
}
