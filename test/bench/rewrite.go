package main

import (
	"context"

	"trestle/load"
)

// rewriteRows has each row changed on its way to an insert. The generator would take such a row for a wrong
// answer, so it must not read them back.
func (s *server) rewriteRows(change func(*load.Row)) {
	open := s.open
	s.open = func(protocol string) (load.Store, error) {
		store, err := open(protocol)
		return rewritingStore{store, change}, err
	}
}

type rewritingStore struct {
	load.Store
	change func(*load.Row)
}

func (s rewritingStore) Session(client int) load.Session {
	return rewritingSession{s.Store.Session(client), s.change}
}

type rewritingSession struct {
	load.Session
	change func(*load.Row)
}

func (s rewritingSession) Insert(ctx context.Context, row load.Row) error {
	s.change(&row)
	return s.Session.Insert(ctx, row)
}

func (s rewritingSession) InsertBatch(ctx context.Context, rows []load.Row) error {
	for i := range rows {
		s.change(&rows[i])
	}
	return s.Session.InsertBatch(ctx, rows)
}
