package transfer

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"

	"trestle/client"
)

// Entities is a sequence that ends at its first error, as [client.Table.Query] returns.
type Entities = iter.Seq2[client.Entity, error]

// Write writes entities in a format. A CSV's header and Parquet's schema must name the properties of them all, so their rows
// wait in a file in tempDir, or in the system's temporary directory if that is "".
// After a failure, Parquet has no footer and a compression no end, so that no reader takes either for whole.
func Write(out io.Writer, format Format, entities Entities, tempDir string) error {
	format, packed := format.split()
	if packed == nil {
		return write(out, format, entities, tempDir)
	}
	buffered := bufio.NewWriterSize(out, bufferBytes)
	packer, err := packed.newWriter(buffered)
	if err != nil {
		return err
	}
	if err := write(packer, format, entities, tempDir); err != nil {
		return err
	}
	return cmp.Or(packer.Close(), buffered.Flush())
}

func write(out io.Writer, format Format, entities Entities, tempDir string) error {
	buffered := bufio.NewWriterSize(out, bufferBytes)
	var err error
	switch format {
	case JSONLines:
		err = writeJSON(buffered, entities, jsonLines)
	case JSON:
		err = writeJSON(buffered, entities, jsonArray)
	case CSV:
		err = writeCSV(buffered, entities, ',', tempDir)
	case TSV:
		err = writeCSV(buffered, entities, '\t', tempDir)
	case Parquet:
		err = writeParquet(buffered, entities, tempDir)
	case XLSX:
		err = errors.New("a workbook is only read: export CSV, which any spreadsheet opens")
	default:
		err = fmt.Errorf("%q is not a format", format)
	}
	if err != nil {
		return err
	}
	return buffered.Flush()
}

// ReadAhead is [client.Table.Query], except that it fetches each page while the one before is being used.
func ReadAhead(ctx context.Context, table *client.Table, q client.Query) Entities {
	type result struct {
		page client.Page
		err  error
	}
	return func(yield func(client.Entity, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		results := make(chan result, 1)
		fetch := func(token string) {
			from := q
			from.Token = token
			page, err := table.QueryPage(ctx, from)
			results <- result{page, err}
		}
		fetch(q.Token)
		for more := true; more; {
			r := <-results
			if r.err != nil {
				yield(client.Entity{}, r.err)
				return
			}
			if more = r.page.Next != ""; more {
				go fetch(r.page.Next)
			}
			for _, e := range r.page.Entities {
				if !yield(e, nil) {
					return
				}
			}
		}
	}
}

// ReplaceFile renames last, so that neither a failure nor a power cut leaves a file that looks whole and is not.
// It calls mayWrite both first and last, since the name may be taken in the meantime.
func ReplaceFile(path string, mayWrite func() error, write func(io.Writer) error) error {
	if err := mayWrite(); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return err
	}
	defer os.RemoveAll(file.Name())
	defer file.Close()
	if err := write(file); err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := mayWrite(); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
