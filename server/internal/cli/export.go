package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/human"
	"trestle/server/internal/transfer"
)

type exportOptions struct {
	clientFlags
	format formatFlag
	chosen queryFlags
}

func newExportCommand() *cobra.Command {
	o := new(exportOptions)
	cmd := &cobra.Command{
		Use:   "export TABLE FILE",
		Short: "Write a table's entities to a JSON Lines, JSON, CSV or Parquet file",
		Long: `Write a table's entities to a file, or with - to standard output. Every format keeps every type and value.
A CSV has Storage Explorer's form, with a column X@type after each column X. In Parquet, a property
with several types has a column for each, such as X@Int32. A name that ends in .gz or .zst is compressed.

The file gets its name only once it is whole. An export is one snapshot of a table that is being written
only with --as-of, which needs history.`,
		Example: `  trestle export Orders orders.jsonl
  trestle export Orders acme.csv --filter "PartitionKey eq 'acme'"
  trestle export Orders orders.jsonl --as-of now
  trestle export Orders orders.parquet
  trestle export Orders - --format jsonl.zst | ssh archive "cat > orders.jsonl.zst"`,
		Args: arguments("TABLE", "FILE"),
		RunE: o.connected(o.run),
	}
	o.format.register(cmd.Flags(), strings.Replace(transfer.FormatNames, "xlsx, ", "", 1))
	o.chosen.register(cmd.Flags())
	withYes("overwrite the file without asking", cmd)
	o.register(cmd.Flags())
	return cmd
}

func (o *exportOptions) run(cmd *cobra.Command, args []string, c *client.Client) error {
	format, err := o.format.of(args[1])
	if err != nil {
		return err
	}
	if args[1] == standardStream && !format.IsText() && isTerminal(cmd.OutOrStdout()) {
		return fmt.Errorf("%s is not text: name a file, or redirect the output", format)
	}
	table, err := o.chosen.open(cmd.Context(), c, args[0])
	if err != nil {
		return err
	}
	started, entities := time.Now(), o.chosen.entities(cmd.Context(), table)
	var written int
	if args[1] == standardStream {
		written, err = writeToOutput(cmd, format, entities)
	} else {
		err = transfer.ReplaceFile(args[1], func() error { return mayWrite(cmd, args[1]) }, func(file io.Writer) (err error) {
			written, err = writeCounted(cmd, interruptible{cmd.Context(), file}, format, entities, filepath.Dir(args[1]))
			return err
		})
	}
	if err == nil {
		notef(cmd, "Exported %s in %v.", human.Entities(written), since(started))
	}
	return err
}

// interruptible lets Ctrl-C stop a format that writes only after it has read every entity.
type interruptible struct {
	ctx context.Context
	out io.Writer
}

func (w interruptible) Write(data []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.out.Write(data)
}

func mayWrite(cmd *cobra.Command, path string) error {
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file: to write to a pipe or a device, give - and redirect the output", path)
	}
	if err := confirm(cmd, "Overwrite %s?", human.Safe(path)); err != nil {
		return fmt.Errorf("%s exists, and %w", path, err)
	}
	return nil
}
