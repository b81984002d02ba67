package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"trestle/proto/entity"
)

// A backup or a journal that has had no new file for this long is taken to have been given up.
const abandonedAfter = 24 * time.Hour

// Retention says which backups a prune keeps: each that either field asks for, and always the latest that is whole.
type Retention struct {
	// Keep is how many of each cluster's latest whole backups to keep.
	Keep int
	// Since is the earliest time to keep, or zero.
	Since time.Time
}

// Pruning is what a prune deletes.
type Pruning struct {
	// Backups are latest first, and so before their parents.
	Backups    []*Entry
	Unfinished []*Entry
	// Needed is the backups that are kept only for the sake of later ones.
	Needed []*Entry
	Kept   int
	// Bytes is that of all the files, and JournalBytes that of those which are journals'.
	Bytes, JournalBytes int64

	Place    *Place
	journals []removal
}

// removal is some files of a folder, which go in any order.
type removal struct {
	folder string
	files  []string
}

// PlanPrune deletes nothing.
func PlanPrune(ctx context.Context, store Store, r Retention, progress *Progress) (*Pruning, error) {
	first, err := ReadPlace(ctx, store)
	if err != nil {
		return nil, err
	}
	journals, err := first.readJournals(ctx)
	if err != nil {
		return nil, err
	}
	unwanted := first.unwanted(r, journals)
	// The second look finds each backup that has chosen an unwanted parent: see chooseParent.
	p, err := ReadPlace(ctx, store)
	if err != nil {
		return nil, err
	}
	if p.noticeUncounted(progress); p.isEmpty() {
		return nil, fmt.Errorf("%s has no backups", store)
	}
	for _, e := range p.Unreadable {
		return nil, fmt.Errorf("nothing is pruned, since what %s needs is unknown: %w; move it away, or delete it", p.Location(e), e.Problem)
	}
	plan, needed := &Pruning{Place: p}, make(map[string]bool)
	need := func(id string) {
		for _, e := range p.chain(id) {
			needed[e.ID] = true
		}
	}
	wanted := slices.DeleteFunc(slices.Clone(p.Backups), func(e *Entry) bool { return unwanted[e.ID] })
	for _, e := range wanted {
		need(e.ID)
	}
	for _, e := range p.Unfinished {
		if time.Since(e.Modified) > abandonedAfter {
			plan.Unfinished, plan.Bytes = append(plan.Unfinished, e), plan.Bytes+e.Bytes
			continue
		}
		for _, name := range e.files {
			_, parent, _ := strings.Cut(name, markerOfParent)
			need(parent)
		}
	}
	for _, e := range slices.Backward(p.Backups) {
		if !needed[e.ID] {
			plan.Backups, plan.Bytes = append(plan.Backups, e), plan.Bytes+e.Bytes
		} else if plan.Kept++; unwanted[e.ID] {
			plan.Needed = append(plan.Needed, e)
		}
	}
	// A child's moment is after its parent's, unless a clock was wrong.
	slices.SortStableFunc(plan.Backups, func(a, b *Entry) int { return len(p.chain(b.ID)) - len(p.chain(a.ID)) })
	for _, j := range journals {
		plan.pruneJournal(j, wanted)
	}
	return plan, nil
}

func (p *Place) unwanted(r Retention, journals []*journal) map[string]bool {
	unwanted, whole := make(map[string]bool), make(map[string]int)
	// served has, for each cluster, the times that its wanted backups restore: from the oldest one's, to the furthest reach.
	served := make(map[string]struct{ from, to entity.Ticks })
	for _, e := range slices.Backward(p.Backups) {
		at, reach := entity.TicksOf(e.Time()), reachOf(e, furthest(journals, e))
		later, hasLater := served[e.Cluster]
		wanted := len(whole) == 0 || whole[e.Cluster] < r.Keep || hasLater && reach > later.to
		if since := entity.TicksOf(r.Since); !r.Since.IsZero() && reach >= since {
			wanted = wanted || at >= since || !hasLater || later.from > since
		}
		if unwanted[e.ID] = !wanted; wanted && e.Problem == nil {
			whole[e.Cluster]++
			served[e.Cluster] = struct{ from, to entity.Ticks }{at, max(reach, later.to)}
		}
	}
	return unwanted
}

// pruneJournal keeps what the wanted backups go on with. Of a journal that may be in use, it also keeps what a follower resumes from.
func (plan *Pruning) pruneJournal(j *journal, wanted []*Entry) {
	since := entity.Never
	for _, e := range wanted {
		if _, _, fits := j.after(e); fits {
			since = min(since, j.since(e))
		}
	}
	inUse := slices.ContainsFunc(j.files, func(f journalFile) bool { return time.Since(f.Modified) <= abandonedAfter })
	// Without a header there is no knowing who needs it. Without a backup, its first may be under way.
	if j.problem != nil && j.end() != 0 || since == entity.Never && inUse {
		return
	}
	gone, changes, catalogs := removal{folder: j.folder}, entity.Never, entity.Never
	if since != entity.Never && j.end() == 0 {
		return
	}
	for _, segment := range j.all(segmentKind) {
		if since != entity.Never && (segment.to > since || segment.to == j.end()) {
			changes, catalogs = min(changes, segment.from), min(catalogs, segment.catalog)
		}
	}
	for _, f := range j.files {
		if f.kind == catalogKind && f.to < catalogs || f.kind != catalogKind && f.to <= changes {
			gone.files, plan.JournalBytes, plan.Bytes = append(gone.files, f.Name), plan.JournalBytes+f.Bytes, plan.Bytes+f.Bytes
		}
	}
	if plan.journals = append(plan.journals, gone); since == entity.Never {
		// The header goes last, since no later prune would touch segments that have none.
		plan.journals = append(plan.journals, removal{j.folder, []string{journalHeaderName}})
	}
}

// Do deletes each manifest before its files, and each backup before its parent. Wherever it stops, all that looks like a
// backup is one, and a later prune deletes the rest.
func (plan *Pruning) Do(ctx context.Context) error {
	var removals []removal
	for _, e := range plan.Backups {
		removals = append(removals, removal{e.Folder, []string{manifestName}}, removal{e.Folder, e.files})
	}
	for _, e := range plan.Unfinished {
		removals = append(removals, removal{e.Folder, e.files})
	}
	for _, r := range append(removals, plan.journals...) {
		folder := folderOf(plan.Place.store, r.folder)
		remove := func(ctx context.Context, name string) error {
			if err := folder.Remove(ctx, name); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		}
		if err := inParallel(ctx, foldersAtOnce, r.files, remove); err != nil {
			return err
		}
		if r.folder != "" {
			_ = plan.Place.store.Remove(ctx, r.folder) // It stays if anything is left in it.
		}
	}
	return nil
}
