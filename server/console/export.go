package console

import (
	"context"
	"io"

	"trestle/client"
	"trestle/client/transfer"
	"trestle/partition/entity"
	"trestle/partition/errcode"
	"trestle/router"
)

// An export is read whole before any of it is sent, so that a failure is a message and not a short file.
// These limits bound that memory. If it counted against the router's, one export could hold up every other request.
const (
	maxExportEntities = 100_000
	maxExportBytes    = 64 << 20
	// An account may hold half of these.
	maxExports = 2
)

type exportArgs struct {
	queryArgs
	Format string `json:"format"`
}

func (c *console) export(ctx context.Context, r *request, args exportArgs) (any, error) {
	format, err := transfer.ParseFormat(args.Format)
	if err != nil {
		return nil, errcode.New(errcode.InvalidInput, "%.200v.", err)
	}
	ticket, err := c.exports.Admit(ctx, r.account, 1)
	if err != nil {
		return nil, errcode.New(errcode.ServerBusy, "This node is busy with another export. Try again soon.")
	}
	r.release = append(r.release, ticket.Release)
	entities, err := c.readAll(ctx, r, args.queryArgs)
	return download(func(out io.Writer) error {
		return transfer.Write(out, format, func(yield func(client.Entity, error) bool) {
			for _, e := range entities {
				if !yield(portableEntity(e)) {
					return
				}
			}
		}, c.TempDir)
	}), err
}

func (c *console) readAll(ctx context.Context, r *request, args queryArgs) (entities []entity.Entity, err error) {
	total := 0
	for q := args.query(router.MaxPageSize); ; {
		page, err := c.readPage(ctx, r, args.Table, q)
		if err != nil {
			return nil, err
		}
		for i := range page.Entities {
			total += page.Entities[i].Size()
		}
		if entities = append(entities, page.Entities...); len(entities) > maxExportEntities || total > maxExportBytes {
			return nil, errcode.New(errcode.InvalidInput,
				`The console exports at most %d entities, or %d MiB. Narrow the filter, or use "trestle export".`, maxExportEntities, maxExportBytes>>20)
		}
		if q.Token = page.Next; q.Token == (router.Token{}) {
			return entities, nil
		}
		if err := c.Router.AwaitRate(ctx, r.account); err != nil {
			return nil, err
		}
	}
}
