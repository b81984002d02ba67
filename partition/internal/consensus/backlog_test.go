package consensus

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/hashicorp/raft"

	"trestle/proto/clusterpb"
	"trestle/test/must"
)

// recordingMachine notes each call of Apply as the first bytes of its entries' commands.
type recordingMachine struct {
	StateMachine
	calls []string
}

func (m *recordingMachine) Apply(entries []*Entry) {
	var call []byte
	for _, entry := range entries {
		call = append(call, entry.Commands[0][0])
	}
	m.calls = append(m.calls, string(call))
}

func TestLargeEntriesAreLoadedOnlyAsTheyAreApplied(t *testing.T) {
	eachStorage(t, func(t *testing.T, storage Storage, fail func(error)) {
		machine := new(recordingMachine)
		g := &Group{ctx: t.Context(), cfg: Config{Machine: machine, Transport: new(Transport), Fail: fail}}
		var err error
		g.log, err = openLog(storage, 0, 0, fail)
		must.OK(t, err)
		lazy, commands := lazyLog{g.log, g}, "abCDefGHi"
		for i, letter := range []byte(commands) {
			size := 10
			if letter < 'a' {
				size = 5 * maxEagerBytes
			}
			data, err := (&clusterpb.Proposals{Commands: [][]byte{bytes.Repeat([]byte{letter}, size)}}).MarshalVT()
			must.OK(t, err)
			must.OK(t, lazy.StoreLogs([]*raft.Log{{Index: uint64(i + 1), Term: 1, Data: data}}))
		}

		var logs []*raft.Log
		held := 0
		for i := range commands {
			logs = append(logs, new(raft.Log))
			if must.OK(t, lazy.GetLog(uint64(i+1), logs[i])); !isUnloaded(logs[i].Data) {
				held += len(logs[i].Data)
			}
		}
		if held+g.log.cachedBytes() > maxEagerBytes {
			t.Errorf("a replica that is behind holds %d bytes in Raft's queue and %d in its cache", held, g.log.cachedBytes())
		}
		responses := fsm{g}.ApplyBatch(logs)
		if got := fmt.Sprint(machine.calls); got != "[ab C D ef G H i]" || len(responses) != len(logs) || g.applied.Load() != uint64(len(logs)) {
			t.Errorf("the machine was given %s, and %d are answered", got, len(responses))
		}
		if _, err := g.log.load(3, 2); !errors.Is(err, errEntryGone) {
			t.Errorf("loading an entry of another term gives %v", err)
		}
	})
}
