package history

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"trestle/test/driver"
)

func stamp(seconds WriteID) time.Time { return time.Unix(int64(seconds), 0) }

func write(id WriteID, outcome Outcome, changes ...Change) Op {
	op := Op{Write: id, Outcome: outcome, Changes: changes}
	if outcome == OK {
		op.Stamp = stamp(id)
	}
	return op
}

func transact(id WriteID, outcome Outcome, changes ...Change) Op {
	op := write(id, outcome, changes...)
	op.Transaction = true
	return op
}

func wipe(outcome Outcome) Op { return Op{Clears: true, Outcome: outcome} }

func insert(row int) Change               { return Change{Kind: driver.Insert, Row: row} }
func put(row int) Change                  { return Change{Kind: driver.InsertOrReplace, Row: row} }
func replace(row int, tag WriteID) Change { return Change{driver.Replace, row, tag} }
func merge(row int, tag WriteID) Change   { return Change{driver.Merge, row, tag} }
func check(row int, tag WriteID) Change   { return Change{driver.Check, row, tag} }
func absent(row int) Change               { return Change{Kind: driver.CheckAbsent, Row: row} }
func remove(row int, tag WriteID) Change  { return Change{driver.Delete, row, tag} }

// read sees the first rows, each as one write left it whole, or missing for 0.
func read(writes ...WriteID) Op {
	op := Op{Outcome: OK}
	for row, id := range writes {
		op.Saw = append(op.Saw, Sighting{Row: row})
		if id != 0 {
			op.Saw[row] = Sighting{row, Row{id, id}, stamp(id)}
		}
	}
	return op
}

func readRow(found Row, at WriteID) Op {
	return Op{Outcome: OK, Saw: []Sighting{{0, found, stamp(at)}}}
}

func (op Op) during(call, ret time.Duration) Op { op.Call, op.Return = call, ret; return op }
func (op Op) stamped(at WriteID) Op             { op.Stamp = stamp(at); return op }
func (op Op) blaming(change int) Op             { op.Culprit = change; return op }

// inTurn has the operation at index i last from 10i to 10i+5, unless it has its times.
func inTurn(ops ...Op) []Op {
	for i, op := range ops {
		if op.Return == 0 {
			ops[i] = op.during(time.Duration(10*i), time.Duration(10*i+5))
		}
	}
	return ops
}

func TestSoundHistoriesPass(t *testing.T) {
	for name, ops := range map[string][]Op{
		"each kind of write": {
			write(1, OK, insert(0)), write(2, OK, merge(0, 1)), readRow(Row{2, 1}, 2), write(3, OK, replace(0, 0)), read(3),
			write(4, OK, remove(0, 3)), read(0), write(5, OK, Change{Kind: driver.InsertOrMerge}), readRow(Row{5, 0}, 5),
		},
		"each failed condition": {
			write(1, Missing, remove(0, 0)), write(2, OK, put(0)), write(3, Exists, insert(0)), write(4, OK, put(0)),
			write(5, Mismatch, put(1), merge(0, 2)).blaming(1), read(4, 0),
		},
		"reads on both sides of a slow write":  {write(1, OK, put(0)).during(0, 100), read(0), read(1)},
		"a write in doubt that never happens":  {write(1, Unknown, put(0)), read(0)},
		"a write in doubt that happens late":   {write(1, Unknown, put(0)), write(2, OK, put(0)), read(2), readRow(Row{1, 1}, 3)},
		"a write in doubt that can't happen":   {write(1, OK, put(0)), write(2, Unknown, insert(0)), read(1)},
		"a condition on a write in doubt":      {write(1, Unknown, put(0)), read(1), write(2, OK, replace(0, 1))},
		"a partition that is deleted":          {wipe(OK), write(1, OK, put(0), put(1)), wipe(OK), read(0, 0), write(2, OK, insert(0)), read(2, 0)},
		"a wipe in doubt that happens late":    {wipe(Unknown), write(1, OK, put(0), put(1)), read(1, 1), read(0, 0)},
		"a refused write that leaves no trace": {write(1, Refused, put(0)), read(0)},
	} {
		if err := Check(OnePartition, inTurn(ops...), time.Minute); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnomaliesFail(t *testing.T) {
	for name, ops := range map[string][]Op{
		"a stale read":                    {write(1, OK, put(0)), write(2, OK, put(0)), read(1)},
		"a lost write":                    {write(1, OK, put(0)), read(0)},
		"a read that goes back":           {write(1, OK, put(0)).during(0, 100), read(1), read(0)},
		"a read from the future":          {read(1), write(1, Unknown, put(0))},
		"a deleted row that returns":      {write(1, OK, put(0)), write(2, OK, remove(0, 0)), read(1)},
		"a refused write that shows":      {write(1, Refused, put(0)), read(1)},
		"half of a batch":                 {write(1, Unknown, put(0), put(1)), read(1, 0)},
		"a page that is no snapshot":      {write(1, OK, put(0)).during(1, 8), write(2, OK, put(1)), read(0, 2).during(0, 100)},
		"a failed batch that shows":       {write(1, Missing, put(0), remove(1, 0)).blaming(1), read(1)},
		"the wrong change blamed":         {write(1, Missing, put(0), remove(1, 0))},
		"the wrong code":                  {write(1, Mismatch, remove(0, 0))},
		"two winners of one ETag":         {write(1, OK, put(0)), write(2, OK, replace(0, 1)).during(10, 50), write(3, OK, replace(0, 1))},
		"two inserts of one row":          {write(1, OK, insert(0)).during(0, 50), write(2, OK, insert(0))},
		"a merge that drops the rest":     {write(1, OK, put(0)), write(2, OK, merge(0, 1)), readRow(Row{2, 0}, 2)},
		"an insert against itself":        {write(1, Exists, insert(1))},
		"a replace against itself":        {write(1, OK, put(1)), write(2, Mismatch, replace(1, 1))},
		"a delete against itself":         {write(1, OK, put(0)), write(2, Missing, remove(0, 1))},
		"a write that happens again":      {write(1, Unknown, put(0)), read(1), write(2, OK, remove(0, 0)), read(1)},
		"a delete that happens again":     {write(1, OK, put(0)), write(2, Unknown, remove(0, 0)), read(0), write(3, OK, put(0)), read(0)},
		"half of a wipe":                  {write(1, OK, put(0), put(1)), wipe(Unknown), read(0, 1)},
		"a row that outlives a wipe":      {write(1, OK, put(0)), wipe(OK), read(1)},
		"a wipe that happens again":       {write(1, OK, put(0)), wipe(Unknown), read(0), write(2, OK, put(0)), read(0)},
		"a refused wipe that shows":       {write(1, OK, put(0)), wipe(Refused), read(0)},
		"a wipe that fails a condition":   {wipe(Missing)},
		"an ETag that a wipe sets back":   {write(5, OK, put(0)), wipe(OK), write(6, OK, put(0)).stamped(4)},
		"an ETag that repeats":            {write(1, OK, put(0)), write(2, OK, remove(0, 0)), write(3, OK, put(0)).stamped(1)},
		"an ETag that goes back":          {write(5, OK, put(0)), write(6, OK, put(1)).stamped(4)},
		"a repeat that only a read shows": {write(1, OK, put(0)), write(2, Unknown, put(0)), readRow(Row{2, 2}, 1)},
	} {
		if err := Check(OnePartition, inTurn(ops...), time.Minute); !errors.Is(err, ErrNotLinearizable) {
			t.Errorf("%s: got %v, want %v", name, err, ErrNotLinearizable)
		}
	}
}

func TestTransactionsAreJudgedAcrossPartitions(t *testing.T) {
	all := transact(1, OK, put(0), put(1), put(2), put(3))
	for want, histories := range map[error]map[string][]Op{
		nil: {
			"checks that hold":                  {write(1, OK, put(0)), transact(2, OK, check(0, 1), absent(1), put(2)), read(1, 0, 2)},
			"any failed change blamed":          {all, transact(2, Exists, check(0, 7), put(1), absent(3)).blaming(2)},
			"a wipe of the first partition":     {all, wipe(OK), read(0, 0, 1, 1)},
			"ETags that fall from row to row":   {transact(5, OK, put(0), put(2)), write(6, OK, put(1)).stamped(4)},
			"a check of a row with a later one": {write(5, OK, put(0)), transact(6, OK, check(0, 5), put(2)).stamped(4)},
		},
		ErrNotLinearizable: {
			"half of one":                 {transact(1, Unknown, put(0), put(3)), read(1, 0, 0, 0)},
			"the new row, then the old":   {transact(1, OK, put(1), put(0)).during(0, 100), read(1), read(1, 0)},
			"write skew":                  {transact(1, OK, absent(0), put(2)).during(0, 100), transact(2, OK, absent(2), put(0))},
			"a check that writes":         {write(1, OK, put(0)), transact(2, OK, check(0, 1), put(2)), read(2)},
			"a change blamed that holds":  {all, transact(2, Exists, put(0), absent(3))},
			"a failure that shows":        {transact(1, Missing, put(0), check(3, 0)).blaming(1), read(1)},
			"a wipe that goes too far":    {all, wipe(OK), read(0, 0, 0, 1)},
			"an ETag that goes back":      {write(5, OK, put(2)), transact(6, OK, put(0), put(2)).stamped(4)},
			"a success despite its check": {transact(1, OK, put(0), check(3, 0))},
		},
	} {
		for name, ops := range histories {
			if err := Check(Spread, inTurn(ops...), time.Minute); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", name, err, want)
			}
		}
	}
}

func TestARetryThatIsAppliedAgainShowsInItsETag(t *testing.T) {
	ops := inTurn(write(1, OK, put(0)).during(0, 100).stamped(2), read(1))
	if err := Check(OnePartition, ops, time.Minute); !errors.Is(err, ErrAppliedTwice) {
		t.Errorf("got %v, want %v", err, ErrAppliedTwice)
	}
}

func TestAHistoryThatIsTooHardFails(t *testing.T) {
	var ops []Op
	for id := range WriteID(60) {
		ops = append(ops, write(id+1, Unknown, put(0)))
	}
	if err := Check(OnePartition, inTurn(append(ops, read(99))...), 10*time.Millisecond); !errors.Is(err, ErrUndecided) {
		t.Errorf("got %v, want %v", err, ErrUndecided)
	}
}

func TestThePictureNamesTheOperations(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history.html")
	if err := Visualize(OnePartition, inTurn(write(1, OK, put(0)), write(2, Unknown, remove(0, 1)), read(3)), time.Minute, path); err != nil {
		t.Fatal(err)
	}
	if page, err := os.ReadFile(path); err != nil || !strings.Contains(string(page), "w2: delete 0 if w1") {
		t.Errorf("the page lacks the write in doubt (error: %v)", err)
	}
}
