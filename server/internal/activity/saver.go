package activity

import (
	"context"
	"iter"
	"log/slog"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
)

const (
	saveInterval = time.Second
	// After a failure, as on a full disk, the file is left alone for this long.
	retryInterval = time.Minute
	// The file is written afresh once it has grown by this much, and also by as much as it began with.
	leastGrowthBytes = 1 << 20
)

// File is where a Log is stored.
type File interface {
	Replace(records [][]byte) error
	Append(records [][]byte) error
	UnderOldKey() bool
	Close()
}

// Saver stores a Log. It runs apart from the Watcher, which a slow disk must not hold up.
type Saver struct {
	Log    *Log
	File   File
	Logger *slog.Logger

	saved uint64
	// room is what may still be appended. It is 0 if the file must be replaced.
	room int
	// failedAt is zero unless the last save failed.
	failedAt time.Time
}

// Run saves until ctx ends, and then once more.
func (s *Saver) Run(ctx context.Context) {
	defer s.File.Close()
	for running := true; running; running = wait.Pause(ctx, saveInterval) {
		s.saveIfDue(time.Now())
	}
	s.Log.noteElections()
	s.saveIfDue(time.Now())
}

func (s *Saver) saveIfDue(now time.Time) {
	if s.File.UnderOldKey() {
		s.room = 0
	} else if now.Sub(s.failedAt) < retryInterval {
		return
	}
	err := s.save()
	if err == nil {
		s.failedAt = time.Time{}
		return
	}
	if s.failedAt.IsZero() {
		s.Logger.Info("cannot store the console's charts and events, and will try again", "error", err)
	}
	s.room, s.failedAt = 0, now
}

func (s *Saver) save() error {
	afresh := s.room <= 0
	if afresh {
		s.saved = 0
	}
	changes, latest := s.Log.changesSince(s.saved, true)
	records, size, err := encode(changes)
	if s.saved = latest; err != nil {
		return err
	}
	if afresh {
		s.room = max(size, leastGrowthBytes)
		return s.File.Replace(records)
	}
	s.room -= size
	return s.File.Append(records)
}

// encode makes several records, since damage costs the whole of one. The events come first, as the most worth having.
func encode(parts iter.Seq[*clusterpb.Activity]) (records [][]byte, size int, err error) {
	for part := range parts {
		record, err := proto.Marshal(part)
		if err != nil {
			return nil, 0, err
		} else if len(record) > 0 {
			records, size = append(records, record), size+len(record)
		}
	}
	return records, size, nil
}
