package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/server/internal/human"
	"trestle/server/internal/transfer"
)

// faultsShown is how many bad rows an import names before it gives up, and how many existing entities before it only counts.
const faultsShown = 20

// importOperations are the choices of --if-exists.
var importOperations = map[string]func(client.Entity) client.Operation{
	"fail": client.Insert, "skip": client.Insert, "replace": client.InsertOrReplace, "merge": client.InsertOrMerge,
}

type importOptions struct {
	clientFlags
	reading             readingFlags
	wanted              tableOptionFlags
	ifExists            string
	dryRun, skipBadRows bool
}

func newImportCommand() *cobra.Command {
	o := new(importOptions)
	cmd := &cobra.Command{
		Use:   "import TABLE FILE",
		Short: "Fill a table from a JSON Lines, JSON, CSV, Parquet or Excel file",
		Long: `Fill a table, which is made if need be, from a file or with - from standard input. It may come from
"trestle export", Storage Explorer, "az storage entity query", a spreadsheet, DuckDB, pandas or Spark.

The whole file is checked first, and nothing is written if a row is bad or repeats another's keys.
An entity that the table has already is left as it is, unless --if-exists says otherwise.
A CSV's column with no types is given the one that fits all its values, and keys are always text.
A table that is made has extended types if the file has any.`,
		Example: `  trestle import Orders orders.jsonl
  trestle import People people.csv --partition-key Country --row-key Id --type Zip=String --dry-run
  trestle import Stock stock.xlsx --sheet March --partition Leeds --row-key Item
  az storage entity query -t Orders | trestle import Orders - --format json --type Placed=DateTime`,
		Args: arguments("TABLE", "FILE"),
		RunE: o.connected(o.run),
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.dryRun, "dry-run", false, "check the file and show the types that would be used, without asking a server")
	flags.StringVar(&o.ifExists, "if-exists", "fail", "`WHAT` to do with an entity that the table has: fail, skip, replace or merge")
	flags.BoolVar(&o.skipBadRows, "skip-bad-rows", false, "name each bad row, and import the others")
	o.wanted.register(flags)
	o.reading.register(flags)
	o.register(flags)
	return cmd
}

func (o *importOptions) run(cmd *cobra.Command, args []string, c *client.Client) error {
	if importOperations[o.ifExists] == nil {
		return fmt.Errorf("--if-exists must be fail, skip, replace or merge, not %q", o.ifExists)
	}
	if err := entity.CheckTableName(args[0]); err != nil {
		return err
	}
	options, err := o.reading.options(cmd.Flags(), args[1])
	if err != nil {
		return err
	}
	file, err := openInput(cmd, args[1])
	if err != nil {
		return err
	}
	defer file.Close()
	existing, err := o.findTable(cmd, c.Table(args[0]))
	if err != nil {
		return err
	}
	options.IgnorePropertyCase = o.wanted.IgnorePropertyCase || existing != nil && existing.IgnorePropertyCase
	started, source := time.Now(), transfer.NewImport(file, options)
	defer source.Close()

	report, err := o.check(cmd, source)
	switch {
	case err != nil:
		return err
	case o.dryRun:
		return o.describe(cmd, report)
	case report.Bad > 0 && !o.skipBadRows:
		return badRowsError(human.Count(report.Bad, "bad row"))
	}
	printNotes(cmd, report)
	o.wanted.ExtendedTypes = o.wanted.ExtendedTypes || report.ExtendedTypes
	if existing == nil {
		err = ensureTable(cmd, c, args[0], client.TableOptions(o.wanted))
	} else if err = o.wanted.check(*existing); err != nil {
		err = fmt.Errorf("nothing was imported, since the file has a Single, Decimal or DateTimeOffset, and %w", err)
	}
	if err != nil {
		return err
	}
	return o.write(cmd, source, c.Table(args[0]), report, started)
}

// findTable returns nil if there is no such table, or no way to tell. It fails if the table lacks an option that is wanted.
func (o *importOptions) findTable(cmd *cobra.Command, table *client.Table) (*client.Description, error) {
	if o.dryRun {
		return nil, nil
	}
	switch d, err := table.Describe(cmd.Context()); {
	case err == nil:
		return &d, o.wanted.check(d)
	case errors.Is(err, client.ErrTableNotFound), errors.Is(err, client.ErrForbidden):
		return nil, nil
	default:
		return nil, err
	}
}

func badRowsError(howMany string) error {
	return fmt.Errorf("nothing was imported, since the file has %s: --dry-run names them all, and --skip-bad-rows leaves them out", howMany)
}

func (o *importOptions) check(cmd *cobra.Command, source *transfer.Import) (transfer.Report, error) {
	p := startProgress(cmd, func() string { return "Checked " + human.Count(source.Progress(), "row") })
	defer p.stop()
	bad := 0
	report, err := source.Check(cmd.Context(), func(fault *transfer.RowError) error {
		if bad++; bad > faultsShown && !o.dryRun && !o.skipBadRows {
			return badRowsError(fmt.Sprintf("more than %d bad rows", faultsShown))
		}
		p.notice(fault.Error())
		return nil
	})
	if cmd.Context().Err() != nil {
		err = errors.New("interrupted before anything was imported")
	} else if err == nil && report.Entities+report.Bad == 0 {
		p.notice("The file has no rows.")
	}
	return report, err
}

func printNotes(cmd *cobra.Command, report transfer.Report) {
	for _, note := range report.Notes {
		notef(cmd, "%s", human.Safe(note))
	}
}

func (o *importOptions) describe(cmd *cobra.Command, report transfer.Report) error {
	rows := [][]any{{"COLUMN", "PROPERTY", "TYPE", "VALUES", "FIRST"}}
	for _, c := range report.Columns {
		names := make([]string, len(c.Types))
		for i, t := range c.Types {
			names[i] = t.Name()
		}
		rows = append(rows, []any{c.Header, c.Property, strings.Join(names, ", "), c.Values, plainCell(c.Example)})
	}
	if err := printTable(cmd.OutOrStdout(), rows); err != nil {
		return err
	}
	if printNotes(cmd, report); report.Bad > 0 && !o.skipBadRows {
		return fmt.Errorf("the file has %s", human.Count(report.Bad, "bad row"))
	}
	notef(cmd, "Would import %s.", human.Entities(report.Entities))
	return nil
}

// ensureTable lets through a SAS for one table, which may write to it but not make it.
func ensureTable(cmd *cobra.Command, c *client.Client, name string, options client.TableOptions) error {
	switch err := c.CreateTableWith(cmd.Context(), name, options); {
	case err == nil && options.ExtendedTypes:
		notef(cmd, "Made the table %s, with extended types.", name)
	case err == nil:
		notef(cmd, "Made the table %s.", name)
	case !errors.Is(err, client.ErrTableExists) && !errors.Is(err, client.ErrForbidden):
		return err
	}
	return nil
}

func (o *importOptions) write(cmd *cobra.Command, source *transfer.Import, table *client.Table, report transfer.Report, started time.Time) error {
	p := startProgress(cmd, func() string { return fmt.Sprintf("Sent %d of %d rows", source.Progress(), report.Entities+report.Bad) })
	existing, refused := 0, 0
	written, err := source.Write(cmd.Context(), table, importOperations[o.ifExists], func(fault *transfer.RowError) error {
		if !errors.Is(fault, client.ErrEntityExists) {
			refused++
			p.notice(fault.Error())
		} else if existing++; o.ifExists == "fail" && existing <= faultsShown {
			p.notice(fault.Error())
		}
		return nil
	})
	p.stop()
	if err != nil {
		if cmd.Context().Err() != nil {
			err = errors.New("interrupted")
		}
		again := "run it again"
		if o.ifExists == "fail" {
			again += " with --if-exists skip"
		}
		return fmt.Errorf("the import stopped after %d of %s (to finish, %s): %w", written, human.Entities(report.Entities), again, err)
	}
	summary := fmt.Sprintf("Imported %s in %v", human.Entities(written), since(started))
	if existing > 0 {
		summary += fmt.Sprintf("; left %d that the table had already", existing)
	}
	if report.Bad+refused > 0 {
		summary += "; left out " + human.Count(report.Bad+refused, "bad row")
	}
	notef(cmd, "%s.", summary)
	switch {
	case existing > 0 && o.ifExists == "fail":
		return fmt.Errorf("the table had %s of the file already: give --if-exists skip, replace or merge", human.Entities(existing))
	case refused > 0 && !o.skipBadRows:
		return fmt.Errorf("the table refused %s", human.Entities(refused))
	}
	return nil
}
