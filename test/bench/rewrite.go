package main

import (
	"context"

	"trestle/server/bench"
)

// rewriteRows has each row changed on its way to an insert. The generator would take such a row for a wrong
// answer, so it must not read them back.
func (s *server) rewriteRows(change func(*bench.Row)) {
	open := s.open
	s.open = func(protocol string) (bench.Store, error) {
		store, err := open(protocol)
		return rewritingStore{store, change}, err
	}
}

type rewritingStore struct {
	bench.Store
	change func(*bench.Row)
}

func (s rewritingStore) Session(client int) bench.Session {
	return rewritingSession{s.Store.Session(client), s.change}
}

type rewritingSession struct {
	bench.Session
	change func(*bench.Row)
}

func (s rewritingSession) Insert(ctx context.Context, row bench.Row) error {
	s.change(&row)
	return s.Session.Insert(ctx, row)
}

func (s rewritingSession) InsertBatch(ctx context.Context, rows []bench.Row) error {
	for i := range rows {
		s.change(&rows[i])
	}
	return s.Session.InsertBatch(ctx, rows)
}
