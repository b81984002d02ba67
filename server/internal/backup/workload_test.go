package backup_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"trestle/client"
	"trestle/server/internal/backup"
	"trestle/test/must"
)

var seed = flag.Uint64("seed", 1, "seeds the random workloads")

// notices gathers what a command would print.
type notices struct {
	mu   sync.Mutex
	text string
}

func (n *notices) progress() *backup.Progress {
	return &backup.Progress{Notice: func(text string) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.text += text + "\n"
	}}
}

func (n *notices) String() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.text
}

func quiet() *backup.Progress { return new(notices).progress() }

// workload changes a cluster at random.
type workload struct {
	*site
	*rand.Rand
	live, deleted []string
	made          int
}

func newWorkload(s *site) *workload {
	w := &workload{site: s, Rand: rand.New(rand.NewPCG(*seed, 0))}
	w.create()
	w.create()
	return w
}

func (w *workload) newName() string {
	w.made++
	return fmt.Sprint("Table", w.made)
}

func (w *workload) create() {
	name := w.newName()
	must.OK(w.t, w.CreateTable(w.t.Context(), name))
	w.live = append(w.live, name)
	w.put(name)
}

func (w *workload) anyTable() string { return w.live[w.IntN(len(w.live))] }

func (w *workload) put(table string) {
	var ops []client.Operation
	partition := fmt.Sprint(w.IntN(8))
	for _, row := range w.Perm(30)[:1+w.IntN(25)] {
		ops = append(ops, client.InsertOrReplace(client.Entity{PartitionKey: partition, RowKey: fmt.Sprint(row), Properties: []client.Property{{Name: "N", Value: w.Int32N(3)}}}))
	}
	must.Get(w.Table(table).Batch(w.t.Context(), ops...))
}

func (w *workload) changeEntities() {
	ctx, table := w.t.Context(), w.anyTable()
	switch w.IntN(6) {
	case 0:
		must.OK(w.t, w.Table(table).DeletePartition(ctx, fmt.Sprint(w.IntN(8))))
	case 1, 2:
		for e, err := range w.Table(table).Query(ctx, client.Query{}) {
			if must.OK(w.t, err); w.IntN(15) == 0 {
				must.OK(w.t, w.Table(table).Delete(ctx, e.PartitionKey, e.RowKey, e.ETag))
			}
		}
	default:
		w.put(table)
	}
}

func (w *workload) changeTables(kind int) {
	ctx, i := w.t.Context(), w.IntN(len(w.live))
	switch kind %= 5; {
	case kind == 0:
		must.OK(w.t, must.ErrorOf(w.Table(w.live[i]).TruncateWith(ctx, client.DeleteOptions{Purge: true})))
		w.put(w.live[i])
	case kind == 1:
		name := w.newName()
		must.OK(w.t, w.RenameTable(ctx, w.live[i], name))
		w.live[i] = name
	case kind == 2 && len(w.live) > 1:
		must.OK(w.t, w.DeleteTable(ctx, w.live[i]))
		w.deleted, w.live = append(w.deleted, w.live[i]), slices.Delete(w.live, i, i+1)
	case kind == 4 && len(w.deleted) > 0:
		w.Nodes[0].Shell(w.t).Run("table", "undelete", w.deleted[0])
		w.live, w.deleted = append(w.live, w.deleted[0]), w.deleted[1:]
	default:
		w.create()
	}
}

// state has the digest of each table.
func (s *site) state() map[string]string {
	state := make(map[string]string)
	for _, table := range s.tables() {
		state[table] = digest(s.t, s.Client, table)
	}
	return state
}

func (s *site) restore(ctx context.Context, place backup.Store, c backup.Choice, progress *backup.Progress) (backup.Restored, error) {
	saved, err := backup.Find(ctx, place, c, progress)
	if err != nil {
		return backup.Restored{}, err
	}
	return saved.Restore(ctx, s.operator(), backup.RestoreOptions{MakeKey: func() []byte { return make([]byte, 64) }}, progress)
}

// wantRestore leaves the site empty again.
func (s *site) wantRestore(dir string, c backup.Choice, want map[string]string) {
	s.t.Helper()
	s.wantRestoreFrom(openDir(s.t, dir), c, want)
}

func (s *site) wantRestoreFrom(place backup.Store, c backup.Choice, want map[string]string) {
	s.t.Helper()
	done, err := s.restore(s.t.Context(), place, c, quiet())
	must.OK(s.t, err)
	must.Equal(s.t, s.state(), want)
	for table, digest := range want {
		var count int64
		must.Get(fmt.Sscan(digest, &count))
		done.Entities -= count
		must.OK(s.t, s.DeleteTable(s.t.Context(), table))
	}
	must.Equal(s.t, done.Entities, 0)
}
