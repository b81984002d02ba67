package activity

import (
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"trestle/test/must"
)

// file is a File that can be made to fail. After a failed Append it takes only a Replace, as a real one does.
type file struct {
	records        [][]byte
	bytes, writes  int
	failure        error
	broken, oldKey bool
}

func (f *file) Replace(records [][]byte) error {
	if f.writes++; f.failure != nil {
		return f.failure
	}
	f.records, f.bytes, f.broken, f.oldKey = nil, 0, false, false
	return f.Append(records)
}

func (f *file) Append(records [][]byte) error {
	if f.writes++; f.failure != nil || f.broken {
		f.broken = true
		return errors.New("the write failed")
	}
	f.records, f.bytes = append(f.records, records...), f.bytes+len(slices.Concat(records...))
	return nil
}

func (f *file) UnderOldKey() bool { return f.oldKey }
func (f *file) Close()            {}

func newSaver() (*Saver, *file) {
	f := new(file)
	return &Saver{Log: logOf("a"), File: f, Logger: slog.New(slog.DiscardHandler)}, f
}

func TestTheFileStaysSmallAndHoldsEveryChart(t *testing.T) {
	s, f := newSaver()
	s.Log.Note("split", "a", "Split range 1")
	now, largest := noon, 0
	for range 4 * time.Hour / interval {
		serve(s.Log, "b", now, interval, 2)
		now = serve(s.Log, "a", now, interval, uint64(now.Unix()%13))
		s.saveIfDue(now)
		largest = max(largest, f.bytes)
	}
	if largest < leastGrowthBytes || largest > leastGrowthBytes*11/10 || f.bytes == largest {
		t.Errorf("the file grew to %d bytes, and has %d", largest, f.bytes)
	}
	again := logOf("a", append(f.records, []byte("\xff is no record"))...)
	for _, span := range []time.Duration{time.Minute, time.Hour, day} {
		must.Equal(t, again.Chart("", span, now), s.Log.Chart("", span, now))
	}
	must.Equal(t, story(again), []string{"name of a Split range 1"})
}

func TestAFailedFileIsLeftAloneAndThenWrittenAfresh(t *testing.T) {
	s, f := newSaver()
	s.saveIfDue(noon)
	s.Log.Note("node", "a", "During the failure")
	f.failure = errors.New("the disk is full")
	s.saveIfDue(noon)
	f.failure, f.writes = nil, 0
	s.saveIfDue(noon.Add(retryInterval - time.Second))
	must.Equal(t, f.writes, 0)
	s.saveIfDue(noon.Add(retryInterval))
	must.Equal(t, story(logOf("a", f.records...)), []string{"name of a During the failure"})
}

func TestAFileUnderAnOldKeyIsReplacedAtOnce(t *testing.T) {
	s, f := newSaver()
	s.saveIfDue(noon)
	f.oldKey = true
	s.saveIfDue(noon)
	must.Equal(t, f.oldKey, false)
}
