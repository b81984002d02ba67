package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/transfer"
)

type exportOptions struct {
	clientFlags
	format formatFlag
	chosen queryFlags
	yes    bool
}

func newExportCommand() *cobra.Command {
	o := new(exportOptions)
	cmd := &cobra.Command{
		Use:   "export TABLE FILE",
		Short: "Write a table's entities to a JSON Lines, JSON or CSV file",
		Long: `Write a table's entities to a file, or with - to standard output. Every format keeps every type and value.
A CSV has Storage Explorer's form, with a column X@type after each column X.

The file gets its name only once it is whole. An export is not one snapshot of a table that is being written.`,
		Example: `  trestle export Orders orders.jsonl
  trestle export Orders acme.csv --filter "PartitionKey eq 'acme'"
  trestle export Orders - --format jsonl | gzip > orders.jsonl.gz`,
		Args: arguments("TABLE", "FILE"),
		RunE: o.connected(o.run),
	}
	o.format.register(cmd.Flags())
	o.chosen.register(cmd.Flags())
	cmd.Flags().BoolVar(&o.yes, "yes", false, "overwrite the file without asking")
	o.register(cmd.Flags())
	return cmd
}

func (o *exportOptions) run(cmd *cobra.Command, args []string, c *client.Client) error {
	format, err := o.format.of(args[1])
	if err != nil {
		return err
	}
	started, entities := time.Now(), o.chosen.entities(cmd.Context(), c.Table(args[0]))
	var written int
	if args[1] == standardStream {
		written, err = writeToOutput(cmd, format, entities)
	} else {
		written, err = o.writeToFile(cmd, args[1], format, entities)
	}
	if err == nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "Exported %s in %v.\n", countEntities(written), time.Since(started).Round(time.Millisecond))
	}
	return err
}

// writeToFile renames last, so that neither a failure nor a power cut leaves a file that looks whole and is not.
func (o *exportOptions) writeToFile(cmd *cobra.Command, path string, format transfer.Format, entities transfer.Entities) (int, error) {
	if err := o.mayWrite(cmd, path); err != nil {
		return 0, err
	}
	dir := filepath.Dir(path)
	file, err := os.CreateTemp(dir, filepath.Base(path)+".*.partial")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(file.Name())
	defer file.Close()
	written, err := writeCounted(cmd, file, format, entities, dir)
	if err != nil {
		return 0, err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return 0, err
	}
	// The name may have been taken in the meantime.
	if err := o.mayWrite(cmd, path); err != nil {
		return 0, err
	}
	return written, os.Rename(file.Name(), path)
}

func (o *exportOptions) mayWrite(cmd *cobra.Command, path string) error {
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file: to write to a pipe or a device, give - and redirect the output", path)
	case o.yes:
		return nil
	}
	if err := confirm(cmd, fmt.Sprintf("Overwrite %s?", shown(path))); err != nil {
		return fmt.Errorf("%s exists, and %w", path, err)
	}
	o.yes = true
	return nil
}
