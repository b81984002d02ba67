package console

import (
	"context"
	"fmt"
	"io"
	"math"
	"strings"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/router/admission"
	"trestle/router/audit"
	"trestle/server/internal/sdkvalue"
	"trestle/server/internal/tempfile"
	"trestle/server/internal/transfer"
)

// An export is read whole before any of it is sent, so that a failure is a message and not a short file.
// It waits in a temporary file, which these limits bound.
const (
	maxExportEntities = 100_000
	maxExportBytes    = 64 << 20
	// maxTransfers counts exports and imports together. An account may hold half of them.
	maxTransfers = 2
)

type exportArgs struct {
	queryArgs
	Format string `json:"format"`
	// Keys, if there are any, take the place of the filter and the order.
	Keys []struct {
		PartitionKey string `json:"partitionKey"`
		RowKey       string `json:"rowKey"`
	} `json:"keys"`
}

// queries has one for each key, since a page's keys can be longer than a filter may be.
func (a exportArgs) queries() (all []queryArgs) {
	if len(a.Keys) == 0 {
		return []queryArgs{a.queryArgs}
	}
	quoted := strings.NewReplacer("'", "''").Replace
	for _, key := range a.Keys {
		one := a.queryArgs
		one.OrderBy, one.Filter = "", fmt.Sprintf("PartitionKey eq '%s' and RowKey eq '%s'", quoted(key.PartitionKey), quoted(key.RowKey))
		all = append(all, one)
	}
	return all
}

func (c *console) admitTransfer(ctx context.Context, r *request) error {
	ticket, err := c.transfers.Admit(ctx, admission.Claim{Owner: r.account, Amount: 1})
	if err != nil {
		return errcode.New(errcode.ServerBusy, "This node is busy with another export or import. Try again soon.")
	}
	r.release = append(r.release, ticket.Release)
	return nil
}

func (c *console) export(ctx context.Context, r *request, args exportArgs) (any, error) {
	format, err := transfer.ParseFormat(args.Format)
	if err != nil {
		return nil, errcode.New(errcode.InvalidInput, "%.200v.", err)
	}
	if len(args.Keys) > pageSize {
		return nil, errcode.New(errcode.InvalidInput, "An export may name at most %d entities.", pageSize)
	}
	if err := entity.CheckTableName(args.Table); err != nil {
		return nil, err
	}
	if err := c.admitTransfer(ctx, r); err != nil {
		return nil, err
	}
	file, err := tempfile.Create(c.TempDir)
	if err != nil {
		return nil, err
	}
	r.release = append(r.release, file.Discard)
	write := func() error { return transfer.Write(file, format, c.readAll(ctx, r, args.queries()), c.TempDir) }
	if err := c.Router.Audited(ctx, audit.Event{Action: "export", Account: r.account, Table: args.Table}, write); err != nil {
		return nil, err
	}
	r.room.Keep(admission.SmallBody)
	return download(func(out io.Writer) error {
		_, err := io.Copy(out, io.NewSectionReader(file, 0, math.MaxInt64))
		return err
	}), nil
}

func (c *console) readAll(ctx context.Context, r *request, queries []queryArgs) transfer.Entities {
	return func(yield func(client.Entity, error) bool) {
		count, total := 0, 0
		for q := queries[0].query(router.MaxPageSize); ; {
			page, err := c.readPage(ctx, r, queries[0].Table, q)
			for i := range page.Entities {
				if count, total = count+1, total+page.Entities[i].Size(); count > maxExportEntities || total > maxExportBytes {
					err = errcode.New(errcode.InvalidInput,
						`The console exports at most %d entities, or %d MiB. Narrow the filter, or use "trestle export".`, maxExportEntities, maxExportBytes>>20)
					break
				}
				if !yield(sdkvalue.Entity(&page.Entities[i]), nil) {
					return
				}
			}
			if q.Token = page.Next; err == nil && q.Token == (router.Token{}) {
				if queries = queries[1:]; len(queries) == 0 {
					return
				}
				q = queries[0].query(router.MaxPageSize)
			}
			if err == nil {
				err = c.Router.AwaitRate(ctx, r.account)
			}
			if err != nil {
				yield(client.Entity{}, err)
				return
			}
		}
	}
}
