package backup

import (
	"fmt"
	"testing"
	"time"

	"trestle/proto/entity"
	"trestle/test/must"
)

func TestAPruneCutsAJournalOnlyBeforeWhatIsWanted(t *testing.T) {
	file := func(kind string, from, to, catalog entity.Ticks) journalFile {
		return journalFile{Listed: Listed{Name: fmt.Sprint(kind, int64(to)), Modified: time.Now()}, kind: kind, from: from, to: to, catalog: catalog}
	}
	j := &journal{journalHeader: journalHeader{Started: entity.Ticks(10).Time()}, files: []journalFile{
		file(catalogKind, 10, 10, 0), file(overflowKind, 10, 15, 10), file(segmentKind, 10, 20, 10), file(catalogKind, 22, 24, 0),
		file(overflowKind, 20, 25, 10), file(segmentKind, 20, 30, 10), file(segmentKind, 30, 40, 24),
	}}
	early := j.Started.Add(-entity.Tick)
	doomed := func(since time.Time) (files []string) {
		plan := new(Pruning)
		plan.pruneJournal(j, []*Entry{{Manifest: Manifest{Covers: &Coverage{Since: since}}}})
		for _, r := range plan.journals {
			files = append(files, r.files...)
		}
		return files
	}
	after := func(t entity.Ticks) time.Time { return t.Time().Add(clockSlack) }
	must.Equal(t, doomed(after(19)), nil)
	must.Equal(t, doomed(after(20)), []string{"overflow15", "segment20"})
	// A follower that is behind the wanted backup resumes from the last segment.
	must.Equal(t, doomed(after(50)), []string{"catalog10", "overflow15", "segment20", "overflow25", "segment30"})
	// No backup fits, since this one is from before the journal. The first that does may be under way.
	must.Equal(t, doomed(early), nil)
	for i := range j.files {
		j.files[i].Modified = time.Now().Add(-2 * abandonedAfter)
	}
	must.Equal(t, len(doomed(early)), len(j.files)+1)
}
