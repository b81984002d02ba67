package console

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/router/audit"
	"trestle/server/internal/transfer"
)

// The page sends a file once for its preview and again to import it, so no node keeps anything between calls.
const (
	maxImportBytes = 32 << 20
	// listed is how many bad rows, notes or refusals an answer names, and listedColumns how many columns.
	listed, listedColumns = 20, 300
)

var importLimits = transfer.Limits{Rows: maxExportEntities, Bytes: maxExportBytes}

// importKinds are the choices of --if-exists, but for "fail", which would stop an import at no certain place.
var importKinds = map[string]entity.OpKind{"skip": entity.Insert, "replace": entity.InsertOrReplace, "merge": entity.InsertOrMerge}

// readingArgs are the flags of "trestle import" that say how to read a file.
type readingArgs struct {
	inTable
	// Name is the file's.
	Name            string   `json:"name"`
	Format          string   `json:"format"`
	PartitionKey    string   `json:"partition-key"`
	Partition       *string  `json:"partition"`
	RowKey          string   `json:"row-key"`
	Types           []string `json:"type"`
	Renames         []string `json:"rename"`
	Ignore          []string `json:"ignore"`
	DateOrder       string   `json:"date-order"`
	Decimal         string   `json:"decimal"`
	Separator       string   `json:"separator"`
	Encoding        string   `json:"encoding"`
	AllowEmptyKeys  bool     `json:"allow-empty-keys"`
	AllowMultiline  bool     `json:"allow-multiline"`
	AllowPartial    bool     `json:"allow-partial"`
	KeepQuotes      bool     `json:"keep-quotes"`
	KeepApostrophes bool     `json:"keep-apostrophes"`
}

// A small file of another format can take gigabytes to unpack, and a node's memory is shared.
var errNotText = errors.New(`the console reads only CSV, TSV, JSON and JSON Lines. For Parquet, a workbook or a compressed file, use "trestle import"`)

func (a readingArgs) options() (transfer.Options, error) {
	format, err := transfer.FormatFor(a.Name, a.Format)
	if err != nil {
		return transfer.Options{}, err
	}
	if !format.IsText() {
		return transfer.Options{}, errNotText
	}
	return transfer.Options{
		Format: format, Encoding: a.Encoding, DateOrder: transfer.DateOrder(a.DateOrder),
		PartitionKey: a.PartitionKey, Partition: a.Partition, RowKey: a.RowKey, Ignore: a.Ignore,
		AllowEmptyKeys: a.AllowEmptyKeys, AllowMultiline: a.AllowMultiline, AllowPartial: a.AllowPartial,
		KeepQuotes: a.KeepQuotes, KeepApostrophes: a.KeepApostrophes, Limits: importLimits,
	}.With(transfer.Flags{Separator: a.Separator, Decimal: a.Decimal, Types: a.Types, Renames: a.Renames})
}

// tally is a count, with the first of what it counts.
type tally struct {
	Count int      `json:"count"`
	First []string `json:"first"`
}

func (t *tally) add(text string) {
	if t.Count++; t.Count <= listed {
		t.First = append(t.First, validText(text))
	}
}

// validText is for a file's text, which JSON may not be able to hold.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

type previewColumn struct {
	Header   string   `json:"header"`
	Property string   `json:"property"`
	Types    []string `json:"types"`
	Values   int      `json:"values"`
	Example  string   `json:"example"`
}

type previewView struct {
	Entities    int             `json:"entities"`
	Columns     []previewColumn `json:"columns"`
	MoreColumns int             `json:"moreColumns"`
	Notes       tally           `json:"notes"`
	Bad         tally           `json:"bad"`
}

func (view *previewView) describe(report transfer.Report) {
	view.Entities, view.MoreColumns = report.Entities, max(0, len(report.Columns)-listedColumns)
	for _, c := range report.Columns[:len(report.Columns)-view.MoreColumns] {
		column := previewColumn{Header: validText(c.Header), Property: c.Property, Values: c.Values, Example: validText(c.Example)}
		for _, t := range c.Types {
			column.Types = append(column.Types, t.Name())
		}
		view.Columns = append(view.Columns, column)
	}
	for _, note := range report.Notes {
		view.Notes.add(note)
	}
}

func (c *console) previewImport(ctx context.Context, r *request, args readingArgs) (any, error) {
	_, view, err := c.checkFile(ctx, r, args)
	return view, err
}

// checkFile reads the call's whole file, which then waits in a temporary one until the call is answered.
func (c *console) checkFile(ctx context.Context, r *request, args readingArgs) (_ *transfer.Import, view previewView, _ error) {
	file := r.upload()
	if file.N > maxImportBytes {
		return nil, view, errcode.New(errcode.RequestBodyTooLarge, `The console imports a file of at most %d MiB. Use "trestle import".`, maxImportBytes>>20)
	}
	defer file.finish()
	table, err := c.Router.Table(ctx, r.account, args.Table)
	if err != nil {
		return nil, view, err
	}
	options, err := args.options()
	if err != nil {
		return nil, view, unreadable(err)
	}
	if err := c.admitTransfer(ctx, r); err != nil {
		return nil, view, err
	}
	r.room.Keep(maxImportBytes)
	options.TempDir, options.IgnorePropertyCase = c.TempDir, table.Layout.IgnoreCase
	source := transfer.NewImport(file, options)
	r.release = append(r.release, source.Close)
	report, err := source.Check(ctx, func(fault *transfer.RowError) error {
		view.Bad.add(fault.Error())
		return nil
	})
	switch {
	case err != nil:
		return nil, view, unreadable(err)
	case !file.finish():
		return nil, view, errcode.New(errcode.InvalidInput, "Only part of the file arrived.")
	case report.ExtendedTypes && !table.Layout.ExtendedTypes:
		return nil, view, errcode.New(errcode.InvalidInput, "The file has a Single, Decimal or DateTimeOffset, which only a table that was made with extended types takes.")
	}
	view.describe(report)
	return source, view, nil
}

func unreadable(err error) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return errcode.New(errcode.InvalidInput, `The file took more than %v to send and check, so nothing was imported. Use "trestle import".`, router.MaxTimeout)
	case errors.Is(err, transfer.ErrOverLimit):
		return errcode.New(errcode.RequestBodyTooLarge, `For the console, %v. Use "trestle import".`, err)
	}
	// A full disk is the node's trouble, and its paths are not for users.
	if failure, is := errors.AsType[*fs.PathError](err); is {
		return errcode.New(errcode.ServerBusy, "This node cannot keep a temporary file: %v.", failure.Err)
	}
	return errcode.New(errcode.InvalidInput, "The file can't be imported: %.1000v.", err)
}

type importArgs struct {
	readingArgs
	IfExists    string `json:"ifExists"`
	SkipBadRows bool   `json:"skipBadRows"`
}

type importView struct {
	// Entities is how many were to be written, and Written how many are known to be.
	Entities int   `json:"entities"`
	Written  int   `json:"written"`
	Bad      int   `json:"bad"`
	Existing tally `json:"existing"`
	Refused  tally `json:"refused"`
	// Stopped is why the import ended early, if it did.
	Stopped string `json:"stopped"`
}

func (c *console) importFile(ctx context.Context, r *request, args importArgs) (any, error) {
	kind, known := importKinds[args.IfExists]
	if !known {
		return nil, errcode.New(errcode.InvalidInput, "What to do with an existing entity must be skip, replace or merge, not %.40q.", args.IfExists)
	}
	source, checked, err := c.checkFile(ctx, r, args.readingArgs)
	if err != nil {
		return nil, err
	}
	if checked.Bad.Count > 0 && !args.SkipBadRows {
		return nil, errcode.New(errcode.InvalidInput, "Nothing was imported, since the file has bad rows. The first is %s.", checked.Bad.First[0])
	}
	// A client can hold its file back, and must not outlast a revocation that way.
	if err := c.identify(r); err != nil {
		return nil, err
	}
	if err := r.seen.Grant.AllowOp(args.Table, &entity.Op{Kind: kind}); err != nil {
		return nil, err
	}
	// The writes get their own time, so that a slow upload can't leave an import half done.
	ctx, cancel := context.WithTimeout(r.seen.Context(r.Context()), router.MaxTimeout)
	defer cancel()
	view := importView{Entities: checked.Entities, Bad: checked.Bad.Count}
	begun := false
	err = c.Router.Audited(ctx, audit.Event{Action: "import", Account: r.account, Table: args.Table}, func() error {
		begun = true
		return c.writeFile(ctx, r, args.Table, source, kind, &view)
	})
	switch {
	case !begun:
		return nil, err
	case err != nil && ctx.Err() != nil:
		view.Stopped = fmt.Sprintf(`The console writes for at most %v, and "trestle import" has no such limit.`, router.MaxTimeout)
	case err != nil:
		view.Stopped = errcode.From(err).Message
	}
	return view, nil
}

func (c *console) writeFile(ctx context.Context, r *request, table string, source *transfer.Import, kind entity.OpKind, view *importView) error {
	writer := &batcher{
		write: func(ops []entity.Op) error {
			if err := c.Router.AwaitRate(ctx, r.account); err != nil {
				return err
			}
			_, err := c.Router.Write(ctx, r.account, table, ops)
			return err
		},
		onRefused: func(op *entity.Op, line int, cause *errcode.Error) {
			list := &view.Refused
			if cause.Code == errcode.EntityAlreadyExists {
				list = &view.Existing
			}
			list.add(transfer.Refused(line, op.Entity.PartitionKey, op.Entity.RowKey, errors.New(cause.Message)).Error())
		},
	}
	defer func() { view.Written = writer.written }()
	err := source.Rows(ctx, func(e *entity.Entity, line int) error {
		// The entity shares its memory with the whole row, and with the next.
		properties, err := entity.DecodeProperties(entity.EncodeProperties(e.Properties))
		if err != nil {
			return err
		}
		op := entity.Op{Kind: kind, Entity: entity.Entity{PartitionKey: strings.Clone(e.PartitionKey), RowKey: strings.Clone(e.RowKey), Properties: properties}}
		if err := r.seen.Grant.AllowOp(table, &op); err != nil {
			return err
		}
		return writer.add(op, line)
	})
	if err != nil {
		return err
	}
	return writer.flush()
}
