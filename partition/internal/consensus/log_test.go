package consensus

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"trestle/proto/clusterpb"
	"trestle/test/must"
)

func eachStorage(t *testing.T, test func(t *testing.T, storage Storage, fail func(error))) {
	run := func(t *testing.T, storage Storage) {
		test(t, storage, func(err error) { t.Fatal(err) })
		must.OK(t, storage.Close())
	}
	t.Run("shared", func(t *testing.T) {
		db, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem()})
		must.OK(t, err)
		for _, neighbour := range []Storage{SharedLog(db, 1, 1), SharedLog(db, 1, 3), SharedLog(db, 2, 2)} {
			must.OK(t, neighbour.StoreLogs(entries(5, 9, 9)))
		}
		run(t, SharedLog(db, 1, 2))
		must.OK(t, db.Close())
	})
	t.Run("bolt", func(t *testing.T) {
		run(t, newBoltFile(t).open())
	})
}

const testEntryBytes = 1000

func entries(first uint64, terms ...uint64) []*raft.Log {
	logs := make([]*raft.Log, len(terms))
	for i, term := range terms {
		logs[i] = &raft.Log{Index: first + uint64(i), Term: term, Data: make([]byte, testEntryBytes-entryOverhead)}
	}
	return logs
}

// wantLog compares a log with "INDEX/TERM ...".
func wantLog(t *testing.T, l *raftLog, want string) {
	t.Helper()
	var got []string
	for index := range uint64(40) {
		var entry raft.Log
		if err := l.GetLog(index, &entry); err == nil {
			got = append(got, fmt.Sprintf("%d/%d", entry.Index, entry.Term))
		} else if err != raft.ErrLogNotFound { //nolint:errorlint // Raft compares it this way.
			t.Fatal(err)
		}
	}
	if strings.Join(got, " ") != want {
		t.Fatalf("the log is %q, want %q", got, want)
	}
}

func TestOpenMendsTheLogToFollowTheState(t *testing.T) {
	eachStorage(t, func(t *testing.T, storage Storage, fail func(error)) {
		open := func(index, term uint64, want string) *raftLog {
			t.Helper()
			l, err := openLog(storage, index, term, fail)
			must.OK(t, err)
			wantLog(t, l, want)
			return l
		}
		open(0, 0, "")
		must.OK(t, open(10, 1, "10/1").StoreLogs(entries(11, 2, 2, 2)))
		open(12, 2, "10/1 11/2 12/2 13/2") // The log agrees, so entry 13, which may be committed, stays.
		open(12, 3, "12/3")                // It disagrees.
		open(20, 3, "20/3")                // It ends too early.
		if _, err := openLog(storage, 19, 3, fail); err == nil {
			t.Error("opened a log that starts after the state")
		}
	})
}

func TestLogIsCutAtBothEndsAndKeepsItsSize(t *testing.T) {
	eachStorage(t, func(t *testing.T, storage Storage, fail func(error)) {
		l, err := openLog(storage, 10, 1, fail)
		must.OK(t, err)
		must.OK(t, l.StoreLogs(entries(11, 2, 2, 2, 2, 2)))
		must.OK(t, l.DeleteRange(14, 15))
		must.OK(t, l.StoreLogs(entries(14, 3, 3, 3)))
		if got := l.indexKeeping(2*testEntryBytes, 16); got != 14 {
			t.Errorf("two entries follow %d", got)
		}
		if got := l.indexKeeping(0, 12); got != 12 {
			t.Errorf("the limit of 12 gave %d", got)
		}
		l.dropBefore(13)

		reopened, err := openLog(storage, 13, 2, fail)
		must.OK(t, err)
		for _, l := range []*raftLog{l, reopened} {
			wantLog(t, l, "13/2 14/3 15/3 16/3")
			if l.size() != 3*testEntryBytes {
				t.Errorf("the size is %d", l.size())
			}
		}
	})
}

func TestAVoteIsStoredWholeOrNotAtAll(t *testing.T) {
	eachStorage(t, func(t *testing.T, storage Storage, fail func(error)) {
		votes, err := openVotes(storage, 1, fail)
		must.OK(t, err)
		must.OK(t, votes.SetUint64([]byte(keyCurrentTerm), 5))
		must.OK(t, votes.SetUint64([]byte(keyVotedTerm), 4))
		must.OK(t, votes.Set([]byte(keyVotedFor), []byte("a")))
		must.OK(t, votes.SetUint64([]byte(keyVotedTerm), 5)) // A crash comes before the candidate.

		for stateTerm, wantTerm := range map[uint64]uint64{1: 5, 7: 7} {
			votes, err = openVotes(storage, stateTerm, fail)
			must.OK(t, err)
			if vote := votes.vote.Load(); vote.CurrentTerm != wantTerm || vote.VotedTerm != 4 || string(vote.VotedFor) != "a" {
				t.Errorf("with a state of term %d: %v", stateTerm, vote)
			}
		}
	})
}

func TestALargeAppendIsSentInPartsThatCommitOnlyWhatTheyVouchFor(t *testing.T) {
	req := &raft.AppendEntriesRequest{PrevLogEntry: 10, PrevLogTerm: 1, Entries: entries(11, 2, 3, 3), LeaderCommitIndex: 99}
	req.Entries[1].Data = make([]byte, maxAppendBytes+1)
	var got []string
	for _, part := range splitAppend(req) {
		got = append(got, fmt.Sprintf("%d after %d/%d commits %d", len(part.Entries), part.PreviousIndex, part.PreviousTerm, part.CommitIndex))
	}
	if want := "1 after 10/1 commits 11, 1 after 11/2 commits 12, 1 after 12/3 commits 13"; strings.Join(got, ", ") != want {
		t.Errorf("got %q", got)
	}
}

func TestAnAppendFromBeforeTheLogsStartIsTrimmedToIt(t *testing.T) {
	g := &Group{log: &raftLog{first: 12, last: 12}}
	sent := []*clusterpb.Append_Entry{{Term: 2}, {Term: 3}, {Term: 4}}
	for previous, want := range map[uint64]string{
		12: "3 after 12/1 commits 5", 10: "1 after 12/3 commits 5", 9: "0 after 12/4 commits 5", 8: "0 after 0/0 commits 0",
	} {
		req := g.appendRequest(raft.RPCHeader{}, 4, &clusterpb.Append{PreviousIndex: previous, PreviousTerm: 1, Entries: sent, CommitIndex: 5})
		if got := fmt.Sprintf("%d after %d/%d commits %d", len(req.Entries), req.PrevLogEntry, req.PrevLogTerm, req.LeaderCommitIndex); got != want {
			t.Errorf("after %d: got %q, want %q", previous, got, want)
		}
	}
}
