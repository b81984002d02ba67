package inject

import (
	"context"
	"strings"

	"trestle/router"
)

// A short page is the router's own answer for a smaller page size, so its token is an ordinary one.
// An empty page hands back the token that it was given, behind a mark. That gives a first page a token too,
// keeps a client from seeing one token twice, and counts the empty pages in a row, so that paging ends.
const (
	emptyMark     = "0." // The router's tokens begin with a version, from 1.
	maxEmptyInRow = 2
)

// Query is the router's, with faults.
func (in *Injector) Query(ctx context.Context, r *router.Router, account, table string, q router.Query) (router.Page, error) {
	if in == nil {
		return r.Query(ctx, account, table, q)
	}
	var empties int
	q.Token.PartitionKey, empties = unmark(q.Token.PartitionKey)
	q.Token.RowKey, _ = unmark(q.Token.RowKey)
	page, err := r.Query(ctx, account, table, q)
	if err != nil || q.CheckOnly {
		return page, err
	}
	switch size, cut := in.cut(len(page.Entities), empties); {
	case !cut:
		return page, nil
	case size == 0:
		return router.Page{Next: router.Token{PartitionKey: mark(q.Token.PartitionKey, empties+1), RowKey: mark(q.Token.RowKey, empties+1)}, Stats: page.Stats}, nil
	default:
		q.PageSize = size
		return r.Query(ctx, account, table, q)
	}
}

// ListTables is the router's, with faults.
func (in *Injector) ListTables(ctx context.Context, r *router.Router, account string, q router.TableQuery) (router.TablePage, error) {
	if in == nil {
		return r.ListTables(ctx, account, q)
	}
	var empties int
	q.Token, empties = unmark(q.Token)
	page, err := r.ListTables(ctx, account, q)
	if err != nil {
		return page, err
	}
	switch size, cut := in.cut(len(page.Names), empties); {
	case !cut:
		return page, nil
	case size == 0:
		return router.TablePage{Next: mark(q.Token, empties+1)}, nil
	default:
		q.PageSize = size
		return r.ListTables(ctx, account, q)
	}
}

// cut chooses how many of a page's rows to give, after so many empty pages. It goes by the rows that there are,
// and not by the size that was asked for, or a test's small table would never be cut.
func (in *Injector) cut(rows, empties int) (size int, cut bool) {
	p := in.plan()
	if p == nil || !p.pages.chance(p.ShortPages) {
		return 0, false
	}
	if empties < maxEmptyInRow && (rows < 2 || p.pages.chance(0.5)) {
		return 0, true
	}
	return 1 + int(p.pages.roll()*float64(rows-1)), rows > 1
}

func mark(token string, empties int) string { return strings.Repeat(emptyMark, empties) + token }

func unmark(token string) (_ string, empties int) {
	for ; empties < maxEmptyInRow && strings.HasPrefix(token, emptyMark); empties++ {
		token = token[len(emptyMark):]
	}
	return token, empties
}
